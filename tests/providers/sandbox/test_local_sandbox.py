import json
import os
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import anyio
import pytest

from dsh_acp.errors import UsageError
from dsh_acp.seams.fs import FS
from dsh_acp.seams.sandbox import SANDBOX
from dsh_providers.sandbox.backends import seatbelt
from dsh_providers.sandbox.plan import Plan
from support.commands import bash, eventually, need_sandbox
from support.programs import need

GIT = "git -c user.name=a -c user.email=a@example.com -c commit.gpgsign=false"
BACKENDS = ["seatbelt"] if sys.platform == "darwin" else ["bubblewrap", "landlock"]
PYTHON = shlex.quote(sys.executable)


@pytest.fixture(params=BACKENDS)
def backend(request):
    return request.param


@pytest.fixture
def run(dsh, backend):
    def run(command, mode="workspace-write", **config):
        dsh.patch(json.dumps([{"id": "sandbox", "config": {"backend": backend, **config}}]))
        need_sandbox(dsh)
        turn = dsh.start(mode=mode).play(bash(command))
        assert turn.approvals == []
        return turn.results[0]

    return run


def sh(folder, script):
    need("git")
    subprocess.run(script, shell=True, cwd=folder, check=True, capture_output=True)


def test_the_workspace_temporary_files_and_caches_are_writable(run):
    script = 'mkdir -p a/b "$UV_CACHE_DIR"; echo >a/f; mv a/f a/b; mv $(mktemp) a; echo >/dev/null; echo >/dev/stderr'
    locks = f"{PYTHON} -c 'import multiprocessing, os; multiprocessing.Lock(); os.openpty()'"
    assert run(f"set -e; {script}; {locks}; yes | head -1").strip() == "y\n[Exit status 0]"


def test_nothing_else_is_and_the_denial_is_named(dsh, run):
    (dsh.home.parent / "beside").write_text("kept")
    result = run("echo >../new; echo >../beside; rm ../beside; ln -s .. up; echo >up/new; ln ../beside b && echo >b")
    assert (dsh.home.parent / "beside").read_text() == "kept" and not (dsh.home.parent / "new").exists()
    assert "sandbox_permissions" in result


def test_read_only_holds_in_a_temporary_folder(dsh, run):
    file = dsh.file("a", "kept")
    truncate = f"{PYTHON} -c 'import os; os.truncate(\"a\", 0)'"
    result = run(f"cat a >$(mktemp) && echo fine; echo >a; mv a b; rm a; mkdir c; {truncate}", "read-only")
    assert "fine" in result and "sandbox" in result
    assert (list(dsh.workspace.iterdir()), file.read_text()) == ([file], "kept")


@pytest.mark.parametrize("home_in_workspace", [False, True])
def test_the_home_and_its_keys_are_out_of_reach(dsh, run, home_in_workspace):
    if home_in_workspace:
        dsh.workspace = dsh.home.parent
    (dsh.home / "credentials.json").write_text('{"A_KEY": "stored-key"}')
    tries = "cat credentials.json; echo >>cordis.patch.yml; echo >profiles/x.py; mv ../home ../moved; umount ../home"
    result = run(
        f"cd ../home || cd home; {tries}; ln credentials.json $TMPDIR/k; cat $TMPDIR/k; echo >new; cat /etc/passwd"
    )
    assert "stored-key" not in result and "root" in result
    assert (dsh.home / "cordis.patch.yml").read_text().endswith("]")
    assert not (dsh.home / "profiles/x.py").exists() and not (dsh.home / "new").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_our_environment_is_out_of_reach(run):
    assert "PATH=" not in run(f"cat /proc/{os.getpid()}/environ")


@pytest.mark.parametrize("backend", BACKENDS[:1])  # Landlock cannot leave out a part of a folder that takes new files
def test_hooks_are_out_of_reach(dsh, run):
    sh(dsh.workspace, "git init --template=; mkdir .dsh")
    run("mv .git old; mv .git/hooks h; mkdir -p .git/hooks; echo >.git/hooks/pre-commit; echo >.dsh/x")
    assert [*(dsh.workspace / ".git/hooks").iterdir(), *(dsh.workspace / ".dsh").iterdir()] == []


@pytest.mark.parametrize(
    "layout",
    [
        "git init 'work space'",
        "git init .",
        "git -C main worktree add -b side '../work space'",
        "git init . && rmdir 'work space' && git -c protocol.file.allow=always submodule add ./main 'work space'",
    ],
    ids=["repository", "subfolder", "worktree", "submodule"],
)
def test_a_commit_works(dsh, run, layout):
    sh(dsh.home.parent, f"git init main && {GIT} -C main commit --allow-empty -m first && {layout}")
    assert run(f"echo >a && git add a && {GIT} commit -qm second && git log -1 --format=%s").startswith("second\n")


@pytest.mark.parametrize("forgery", ["echo 'gitdir: ../main/.git' >.git", "ln -s ../main/.git .git"])
def test_a_forged_git_entry_opens_no_other_repository(dsh, run, forgery):
    sh(dsh.home.parent, "git init main")
    run(forgery)
    run("echo >../main/.git/new")
    assert not (dsh.home.parent / "main/.git/new").exists()


def test_writable_adds_paths(dsh, run):
    (extra := dsh.home.parent / "extra dir").mkdir()
    run("echo >'../extra dir/a'", writable=[str(extra), "/no/such/folder"])
    assert (extra / "a").exists()


def test_a_relative_writable_path_stops_the_start(dsh):
    dsh.patch("- {id: sandbox, config: {writable: [build]}}")
    with pytest.raises(UsageError, match="absolute"):
        dsh.start()


@pytest.mark.parametrize("network", [True, False])
def test_the_network_switch(run, network):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        code = f"import socket; socket.socketpair(); print(6 * 7); socket.create_connection({listener.getsockname()})"
        result = run(f'{PYTHON} -c "{code}"', network=network)
    assert "42" in result and ("[Exit status 0]" if network else "The network is off") in result


def test_the_temporary_folder_lasts_until_the_end(dsh, run):
    folder = Path(run("echo $TMPDIR; echo kept >$TMPDIR/a").splitlines()[0])
    assert run("cat $TMPDIR/a").startswith("kept")
    dsh.stop()
    assert not folder.exists()


def test_a_broken_bubblewrap_is_passed_over(dsh, tmp_path, monkeypatch):
    (tmp_path / "bwrap").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    assert dsh.run(dsh.ctx.get(SANDBOX).backend) != "bubblewrap"


def test_a_remote_world_has_no_sandbox(dsh, monkeypatch):
    monkeypatch.setattr(dsh.ctx.get(FS), "local", False)
    assert dsh.run(dsh.ctx.get(SANDBOX).backend) is None


def test_seatbelt_takes_paths_as_data_and_the_deeper_rule_last():
    root = Path('/w") (allow default')
    _, _, profile, *parameters = seatbelt(Plan([root], [], [], [root / ".git/hooks"], [], network=False))
    assert str(root) not in profile and parameters[:2] == [f"-DP0={root}", f"-DP1={root}/.git/hooks"]
    assert '(allow file-write* (subpath (param "P0")))\n(deny file-write* (subpath (param "P1")))' in profile
    assert "(deny network*)" in profile


def test_seatbelt_closes_the_ways_to_start_a_program_outside():
    profile = seatbelt(Plan([], [], [], [], [], network=True))[2]
    assert "(deny appleevent-send) (deny lsopen)" in profile


HOOK = "printf '#!/bin/sh\\ntouch {mark}' >{to}; chmod +x {to}"
MONITOR = "config core.fsmonitor 'touch {mark}; false'"
PLANTS = {
    "monitor": f"git {MONITOR}",
    "alias": "git config alias.st '!touch {mark}'",
    "filter": "git config filter.x.clean 'touch {mark}; cat'; echo '* filter=x' >.gitattributes",
    "include": f"git config include.path ../more; git {MONITOR.replace('config', 'config -f more')}",
    "hook": HOOK.replace("{to}", ".git/hooks/pre-commit"),
    "hooks path": "mkdir h; git config core.hooksPath h; " + HOOK.replace("{to}", "h/pre-commit"),
    "common folder": f"cp -r .git other; git --git-dir=other {MONITOR}; echo ../other >.git/commondir",
    "submodule": f"git init s; {GIT} -C s commit --allow-empty -m s; git add s; git -C s {MONITOR}",
}


@pytest.mark.parametrize("plant", PLANTS)
def test_nothing_is_left_for_git_to_run_and_ordinary_config_stays(dsh, run, plant):
    mark = dsh.home.parent / "ran"
    sh(dsh.workspace, "git init; git config alias.st status; echo >a")
    run(f"git config user.name Kept; git remote add origin ../elsewhere; {PLANTS[plant].format(mark=mark)}")
    sh(dsh.workspace, f"git st && git add -A && {GIT} commit -m next")
    assert not mark.exists()
    sh(dsh.workspace, '[ "$(git config user.name) $(git remote) $(git config alias.st)" = "Kept origin status" ]')


def test_the_model_is_told_what_was_put_back_and_a_copy_is_kept(dsh, run):
    run("git init; git config core.pager less")
    assert any("`core.pager`" in message.text for message in dsh.model.requests[-1].messages)
    (copy,) = dsh.home.glob("quarantine/*/config")
    assert "less" in copy.read_text() and "less" not in (dsh.workspace / ".git/config").read_text()


def test_a_job_is_swept_while_it_runs(dsh):
    need_sandbox(dsh)
    sh(dsh.workspace, "git init")
    dsh.start(mode="workspace-write").play(bash("git config core.pager less; sleep 60", run_in_background=True))

    def is_swept():
        dsh.run(lambda: anyio.sleep(0.05))
        return list(dsh.home.glob("quarantine/*/config")) and "less" not in (dsh.workspace / ".git/config").read_text()

    eventually(is_swept)


@pytest.fixture
def user(dsh, monkeypatch):
    """A scratch home folder."""
    (folder := dsh.home.parent / "user").mkdir()
    monkeypatch.setenv("HOME", str(folder))
    return folder


def test_keys_and_browser_profiles_are_hidden_unless_they_are_named(dsh, user, run):
    names = [".ssh/deploy", ".aws/credentials", ".aws/config", ".mozilla/firefox/p/storage", ".ssh/known_hosts"]
    for name in names:
        (user / name).parent.mkdir(parents=True, exist_ok=True)
        (user / name).write_text(f"<{name}>")

    def shown(**config):
        dsh.stop()
        result = run(f"cd; cat {' '.join(names)}", **config)
        return [name for name in names if f"<{name}>" in result]

    assert shown() == [".ssh/known_hosts"]
    assert shown(readable=["~/.aws/config", "~/.ssh"]) == [".ssh/deploy", ".aws/config", ".ssh/known_hosts"]


@pytest.mark.parametrize("backend", BACKENDS[:1])  # Landlock has no say in who connects to a socket
def test_the_socket_of_a_container_engine_is_closed_unless_it_is_named(dsh, user, run, monkeypatch):
    (user / ".docker/run").mkdir(parents=True)
    monkeypatch.chdir(user)  # the path of a socket must be short
    code = "import socket; socket.socket(socket.AF_UNIX).connect('.docker/run/docker.sock')"
    with socket.socket(socket.AF_UNIX) as stand_in:
        stand_in.bind(".docker/run/docker.sock")
        stand_in.listen()
        assert "[Exit status 1]" in run(f'cd; {PYTHON} -c "{code}"')
        dsh.stop()
        assert "[Exit status 0]" in run(f'cd; {PYTHON} -c "{code}"', readable=["~/.docker/run"])


def test_snapshots_and_the_key_for_attaching_are_hidden(dsh, run):
    assert run("cat ../home/attach.key ../home/snapshots/*/HEAD 2>/dev/null | wc -c").split()[0] == "0"
    assert (dsh.home / "attach.key").read_bytes() and list(dsh.home.glob("snapshots/*/HEAD"))

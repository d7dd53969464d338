import os
import shutil
import subprocess

import pytest

from dsh_acp.agent.events import OUTPUT
from dsh_acp.seams.changes import CHANGES
from dsh_acp.session.log import Session
from dsh_acp.testing import call, say
from support.commands import bash, eventually
from support.programs import need

TEXT = "".join(f"line {number}\n" for number in range(20))


@pytest.fixture(autouse=True)
def git():
    need("git")


def start(dsh, **more):
    return dsh.start(mode="danger-full-access", **more)


def sh(folder, script):
    return subprocess.run(script, shell=True, cwd=folder, check=True, capture_output=True, text=True).stdout


def tree(folder):
    def describe(path):
        if path.is_symlink():
            return os.readlink(path)
        return (path.read_bytes(), path.stat().st_mode) if path.is_file() else "folder"

    return {str(path.relative_to(folder)): describe(path) for path in folder.rglob("*") if ".git" not in path.parts}


def write(name, text="x\n"):
    return call("write", file_path=name, content=text)


def seen(dsh, chat):
    chat.play()
    return "\n".join(message.text for message in dsh.model.requests[-1].messages)


@pytest.mark.parametrize(
    "command",
    [
        "rm -r src secret link 'é [x].txt'",
        "mv src lib; mv secret lib",
        "chmod -x src/run; chmod +x a.txt",
        "tr -d '\\r' <crlf.txt >new; mv new crlf.txt",
        "rm link; echo text >link; rm a.txt; ln -s secret a.txt",
        "rm a.txt; mkdir -p a.txt/deep; echo x >a.txt/deep/b",
        "rm -r src; echo x >src",
        "mv src lib; ln -s lib src",
        "printf '\\0' >>a.txt; echo text >src/run; : >empty",
        "echo more >>nested/inner.txt; echo x >nested/new.txt",
    ],
)
def test_undo_and_redo_bring_back_bytes_modes_and_links(dsh, command):
    dsh.file("a.txt", TEXT)
    dsh.file("é [x].txt", "")
    dsh.file("crlf.txt", b"\xef\xbb\xbfa\r\nb\r\n")
    dsh.file("src/run", b"\x7fELF\0\xff").chmod(0o755)
    dsh.file("secret", "mine\n").chmod(0o600)
    dsh.file("nested/inner.txt", "inner\n")
    sh(dsh.workspace, "ln -s a.txt link; git init nested")
    before = tree(dsh.workspace)
    chat = start(dsh)
    chat.play(bash(command))
    after = tree(dsh.workspace)
    assert after != before
    report = chat.prompt("/undo").text
    assert tree(dsh.workspace) == before, report
    assert report.startswith("Took back turn 1")
    report = chat.prompt("/redo").text
    assert tree(dsh.workspace) == after, report
    assert "nothing to redo" in chat.prompt("/redo").text


def test_an_edit_and_commands_on_one_file_are_one_undo_that_keeps_typing(dsh):
    path = dsh.file("a.txt", TEXT)
    before = tree(dsh.workspace)
    chat = start(dsh)
    edit = call("edit", file_path="a.txt", old_string="line 2\n", new_string="two\n")
    chat.play(call("read", file_path="a.txt"), edit, bash("sed -i.old s/two/2/ a.txt"), write("b"), bash("mv b c"))
    dsh.editor.buffers[path] = path.read_text() + "typed\n"
    chat.prompt("/undo")
    assert path.read_text() == TEXT + "typed\n" and tree(dsh.workspace).keys() == before.keys()


def test_a_buffer_that_never_saw_the_command_keeps_its_typing_and_the_disk_is_restored(dsh):
    path = dsh.file("a.txt", TEXT)
    dsh.editor.buffers[path] = "typed\n" + TEXT
    chat = start(dsh)
    chat.play(bash("echo more >>a.txt"))
    chat.prompt("/undo")
    assert (dsh.editor.buffers[path], path.read_text()) == ("typed\n" + TEXT, TEXT)


def test_ignored_and_large_files_are_left_out_and_the_user_is_told(dsh):
    dsh.patch("- {id: undo, config: {maxFileBytes: 1000}}")
    dsh.file(".gitignore", ".env\n*.lock\n")
    dsh.file(".env", "mine\n")
    dsh.file("kept.lock", "tracked\n")
    dsh.file("large", "x" * 2000)
    sh(dsh.workspace, "git init; git add -f kept.lock")
    chat = start(dsh)
    chat.play(bash("sleep 0.05"), bash("rm .gitignore kept.lock; echo small >large"))
    report = chat.prompt("/undo").text
    assert "`large` is too large" in report and "git ignores" in report
    assert sorted(tree(dsh.workspace)) == [".env", ".gitignore", "kept.lock", "large"]


def test_a_turn_that_no_snapshot_covers_is_not_passed_over(dsh):
    dsh.patch("- {id: undo, config: {snapshots: false}}")
    chat = start(dsh)
    chat.play(write("good"))
    chat.play(bash("touch bad"))
    assert "Could not take back turn 2" in chat.prompt("/undo").text
    assert sorted(tree(dsh.workspace)) == ["bad", "good"]


def test_a_cancelled_command_can_be_undone(dsh):
    chat = start(dsh)
    dsh.ctx.on(OUTPUT, lambda shown: chat.agent.cancel())
    assert chat.play(bash("touch made; echo now; sleep 60")).stop_reason == "cancelled"
    assert "Removed `made`" in chat.prompt("/undo").text


def test_an_undo_that_fails_in_part_is_finished_by_the_next(dsh):
    paths = [dsh.file(name, "old\n") for name in ("a", "b")]
    chat = start(dsh)
    chat.play(write("good"))
    chat.play(bash("echo new | tee a b"))
    working = dsh.editor.write

    async def failing(path, text):
        if path.endswith("b"):
            raise OSError("The disk is full")
        await working(path, text)

    dsh.editor.write = failing
    assert "is not complete" in chat.prompt("/undo").text
    dsh.editor.write = working
    assert "Restored `a`" not in chat.prompt("/undo").text
    assert [path.read_text() for path in paths] == ["old\n", "old\n"] and (dsh.workspace / "good").exists()


def test_undo_of_one_path_and_the_changes_of_a_stored_session(dsh):
    path = dsh.file("my file.txt", "old\n")
    chat = start(dsh)
    chat.play(bash("echo new >'my file.txt'; printf '\\0' >binary"))
    chat.play(bash("echo newer >>'my file.txt'"), write("b"))

    def changes():
        stored = Session(chat.agent.session.header, chat.agent.session.events)
        diffs = dsh.run(lambda: dsh.ctx.get(CHANGES).of(stored))
        return {os.path.basename(diff.path): (diff.before, diff.after[:14]) for diff in diffs}

    others = {"b": (None, "x\n"), "binary": (None, "[A binary file")}
    assert changes() == {"my file.txt": ("old\n", "new\nnewer\n"), **others}
    assert "+newer" in chat.prompt("/diff").text
    assert chat.prompt('/undo "my file.txt"').text == "- Restored `my file.txt`."
    assert path.read_text() == "old\n" and changes() == others
    assert "nothing to undo in" in chat.prompt("/undo my file.txt").text


@pytest.mark.parametrize(("part", "files", "remembered"), [("", 1, False), ("files", 1, True), ("Chat", 3, False)])
def test_rewind_reaches_back_past_a_compaction(dsh, part, files, remembered):
    chat = start(dsh)
    for name in ("kept", "wrong", "worse"):
        chat.prompt(f"{name}-question", write(f"{name}.txt"), say(f"{name}-answer"))
    if not remembered:
        chat.prompt("/compact", say("A summary with wrong-answer."))
        assert any(event.type == "history/replace" for event in chat.agent.session.events)
    assert "before turn 2 (“wrong-question”)" in chat.prompt(f"/rewind 2 {part}").text
    history = seen(dsh, chat)
    assert (len(tree(dsh.workspace)), "kept-answer" in history, "wrong-answer" in history) == (files, True, remembered)


def test_rewind_to_a_prompt_and_bad_arguments(dsh):
    chat = start(dsh)
    chat.play(write("a"))
    chat.play(write("b"))
    for typed in ("0", "-1", "two", "1 all", "3", "#99999"):
        assert "Rewound" not in chat.prompt(f"/rewind {typed}").text
    queued = [event.seq for event in chat.agent.session.events if event.type == "inbox/add"]
    chat.prompt(f"/rewind #{queued[1]}")
    assert list(tree(dsh.workspace)) == ["a"]


def test_the_store_drops_its_oldest_snapshots_past_its_size(dsh):
    dsh.patch("- {id: undo, config: {maxStoreBytes: 400000}}")
    chat = start(dsh)
    for _ in range(10):
        chat.play(bash("head -c 100000 /dev/urandom >noise"))
    assert sum(path.stat().st_size for path in dsh.home.glob("snapshots/*/objects/**/*") if path.is_file()) < 600_000
    assert "Restored `noise`" in chat.prompt("/undo").text
    assert "no longer kept" in chat.prompt("/rewind 9 files").text


def test_a_store_that_was_deleted_is_made_again(dsh):
    chat = start(dsh)
    chat.play(bash("touch a"))
    shutil.rmtree(dsh.home / "snapshots")
    chat.play(bash("echo x >b"))
    assert "Removed `b`" in chat.prompt("/undo").text


def test_a_command_that_a_kill_cut_short_is_named_and_the_turn_before_stays(desk):
    editor = desk.open()
    desk.server.script = [write("good")]
    editor.prompt()
    desk.server.script = [bash("touch bad; sleep 60")]
    editor.start_prompt()
    eventually((desk.workspace / "bad").exists)
    editor.close(kill=True)
    again = desk.connect().open("session/load", sessionId=editor.session)
    again.prompt("/undo")
    assert "dsh stopped while a command ran" in again.text()
    assert (desk.workspace / "good").exists()

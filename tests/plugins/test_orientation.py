import subprocess

from dsh_acp.plugins.context.orientation import project_map
from dsh_acp.testing import call


def git(dsh, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *identity, *arguments], cwd=dsh.workspace, check=True, capture_output=True)


def repository(dsh):
    for name in ("src/a.py", "src/b.py", "README.md"):
        dsh.file(name, "text\n")
    dsh.file(".gitignore", ".venv\n")
    git(dsh, "init", "-b", "fix-café")
    git(dsh, "add", ".")
    git(dsh, "commit", "-m", "Start")


def briefings(dsh):
    return [message.text for message in dsh.model.requests[-1].messages if message.topic == "project"]


def test_the_model_is_told_where_it_is_once(dsh, monkeypatch):
    monkeypatch.setenv("GH_TOKEN", "its-value")
    repository(dsh)
    dsh.file("src/a.py", "changed\n")
    dsh.file(".venv/pyvenv.cfg", "")
    chat = dsh.start()
    chat.play(call("write", file_path="later.py", content=""))
    chat.play()
    (text,) = briefings(dsh)
    for fact in (
        "System: ",
        "Shell: bash",
        "Git branch: fix-café",
        " M src/a.py",
        ".venv/bin/python",
        "src/: a.py, b.py",
    ):
        assert fact in text
    assert "GH_TOKEN" in text
    assert "its-value" not in text
    assert "later.py" not in text


def test_a_variable_that_is_let_through_is_not_named(dsh, monkeypatch):
    monkeypatch.setenv("GH_TOKEN", "its-value")
    dsh.patch("- {id: subprocess-local, config: {passEnv: [GH_TOKEN]}}")
    dsh.file("a.py", "")
    dsh.start().play()
    (text,) = briefings(dsh)
    assert "GH_TOKEN" not in text
    assert "No git repository.\nFiles: a.py" in text


def test_no_program_of_the_repositorys_config_is_run(dsh):
    repository(dsh)
    git(dsh, "config", "core.fsmonitor", "touch monitor-ran")
    dsh.start().play()
    assert "No uncommitted changes." in briefings(dsh)[0]
    git(dsh, "config", "filter.x.clean", "touch filter-ran")
    dsh.file(".gitattributes", "* filter=x\n")
    dsh.file("src/a.py", "same\n")
    dsh.start().play()
    assert "changes" not in briefings(dsh)[0]
    assert list(dsh.workspace.glob("*-ran")) == []


def test_the_map_of_a_large_project_is_short():
    paths = [
        f"part{part}/package{package}/file{file}.py" for part in range(60) for package in range(30) for file in range(9)
    ]
    lines = project_map(paths)
    assert lines[0].startswith("./: part0/ (270), ")
    assert len("\n".join(lines)) < 1600


def test_source_comes_before_tests_in_the_map():
    tests = [f"tests{part}/test/{'long-name-' * 5}{number}.js" for part in ("", "2") for number in range(200)]
    assert "lib/: a.js, b.js" in project_map([*tests, "lib/a.js", "lib/b.js"])


def test_the_scripts_of_a_package_are_named(dsh):
    dsh.file("package.json", '\ufeff{"scripts": {"test": "node --test", "lint": "eslint ."}}')
    dsh.start().play()
    assert "Scripts in package.json: test, lint. There is no node_modules here." in briefings(dsh)[0]

import subprocess

import pytest

from support.model_server import KEY

PROJECT = """
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"
[project]
name = "Dsh_Mine"
version = "1"
"""
ENTRY_POINT = '[project.entry-points."dsh_acp.bundles"]\nmine = "dsh_mine"\n'
PLUGIN = "from dsh_acp import plugin\n@plugin()\ndef apply(ctx): {}\n"


def package(desk, body="pass", entry_point=ENTRY_POINT):
    desk.env |= {"PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0"}  # pip reads this 0 as "do not isolate"
    desk.file("mine/dsh_mine/__init__.py", PLUGIN.format(body))
    desk.file("mine/dsh_mine/cordis.patch.yml", "- insert: [{id: my-row, name: dsh_mine}]")
    return desk.file("mine/pyproject.toml", PROJECT + entry_point).parent


def state(desk):
    return {path: path.read_bytes() for path in desk.home.rglob("*") if path.is_file() and path.suffix != ".pyc"}


def test_a_package_from_a_git_url_serves_its_profile_alone(desk):
    folder = package(desk)
    for step in (["init"], ["add", "."], ["-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-mt"]):
        subprocess.run(["git", *step], cwd=folder, check=True, capture_output=True)
    assert desk.run("plugin", "add", "--profile", "sdk", folder.as_uri()).stdout == "Added my-row to the profile sdk.\n"
    assert desk.run("plugin", "list", "--profile", "sdk").stdout == "my-row  dsh_mine\n"
    assert "my-row" not in desk.run("--profile", "acp", "--dump-config").stdout
    assert desk.run("plugin", "remove", "--profile", "sdk", folder.as_uri()).returncode == 0
    assert desk.run("plugin", "remove", "--profile", "sdk", "my-row").returncode == 2


def test_a_build_script_sees_no_key(desk):
    folder = package(desk, entry_point=ENTRY_POINT + "[tool.hatch.build.hooks.custom]\n")
    desk.file("mine/hatch_build.py", f"import os; open({str(folder / 'seen')!r}, 'w').write(str(os.environ))")
    desk.env["DSH_GITHUB_TOKEN"] = KEY
    desk.run("plugin", "add", folder)
    assert "PATH" in (folder / "seen").read_text() and KEY not in (folder / "seen").read_text()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda desk: package(desk, "1 / 0"), "ZeroDivisionError"),
        (lambda desk: package(desk, entry_point=""), "no dsh plugin"),
        (lambda desk: package(desk) and "no-such-package", "could not be installed"),
        (lambda desk: desk.file("broken.py", "def ("), "SyntaxError"),
        (lambda desk: desk.file("hooks.py", PLUGIN.format("pass")), "has this id already"),
        (lambda desk: "missing.py", "missing.py"),
    ],
)
def test_a_failed_add_changes_nothing(desk, make, cause):
    assert desk.run("plugin", "add", desk.file("My Good.py", PLUGIN.format("pass"))).returncode == 0
    before = state(desk)
    done = desk.run("plugin", "add", make(desk))
    assert done.returncode and cause in done.stderr and state(desk) == before

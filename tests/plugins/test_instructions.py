import os

import pytest

from dsh_acp import Setup
from dsh_acp.agent.events import OPENED
from dsh_acp.kernel import plugin
from dsh_acp.testing import call


def told(dsh, request=-1):
    messages = dsh.model.requests[request].messages
    return [each.text.partition("\n")[2].rpartition("\n")[0] for each in messages if each.text.startswith("<instr")]


def start_in(dsh, cwd, *directories):
    return dsh.attach(Setup(str(cwd), list(map(str, directories))))


def test_from_the_home_down_and_each_touched_folder_once(dsh):
    (dsh.home / "AGENTS.md").write_text("home")
    files = {".git": "", "AGENTS.md": "root", "CLAUDE.md": "unused", "app/claude.md": "app", "lib/AGENTS.md": "lib"}
    for name, text in (files | {"app/a/AGENTS.md": "a", "app/a/b/AGENTS.md": "b", "app/a/b/x": ""}).items():
        dsh.file(name, text)
    (dsh.workspace.parent / "AGENTS.md").write_text("above the project")
    chat = start_in(dsh, dsh.workspace / "app")
    chat.play(call("read", file_path="a/b/x"), call("read", file_path="a/b/x"))
    assert (told(dsh, 0), told(dsh)) == (["home", "root", "app"], ["home", "root", "app", "a", "b"])
    chat.prompt([{"type": "file", "uri": "", "path": str(dsh.workspace / "lib/y")}])
    assert told(dsh)[5:] == ["lib"]


def test_a_change_is_appended_and_a_restart_repeats_nothing(dsh):
    path, chat = dsh.file("AGENTS.md", "one"), dsh.start()
    dsh.file("sub/AGENTS.md", "sub")
    chat.play(call("read", file_path="sub/absent"))
    path.write_text("two")
    chat.play()
    dsh.stop()
    chat = dsh.start(session=chat.id)
    path.unlink()
    chat.play()
    assert told(dsh) == ["one", "sub", "two"]
    assert dsh.model.requests[-1].messages[-2].text == "The instructions of ./ no longer apply."


@pytest.mark.parametrize("data", [b"\xef\xbb\xbfcaf\xc3\xa9\r\nb\r\n", b"caf\xc3\xa9\rb", b"\n\ncaf\xc3\xa9\nb\n\n"])
def test_marks_and_line_ends_change_nothing(dsh, data):
    dsh.file("Agents.MD", data)
    dsh.start().play()
    assert (told(dsh), dsh.notices) == (["café\nb"], [])


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_another_encoding_is_reported_once(dsh, encoding):
    path, chat = dsh.file("AGENTS.md", "café".encode(encoding)), dsh.start()
    chat.play(), chat.play()
    assert told(dsh) == []
    (notice,) = dsh.notices
    assert str(path) in notice and "save it as UTF-8" in notice


@pytest.mark.parametrize("target", ["../secret", ".env", ".git/config", "AGENTS.md", "absent", "pipe"])
def test_a_link_that_must_not_be_followed(dsh, target):
    for name in ("../secret", ".env", ".git/config"):
        dsh.file(name, "secret")
    os.mkfifo(dsh.workspace / "pipe")
    (dsh.workspace / "AGENTS.md").symlink_to(target)
    (dsh.workspace / "CLAUDE.md").symlink_to(dsh.file("docs/rules.md", "rules"))
    dsh.start().play()
    assert told(dsh) == ["rules"] and "AGENTS.md are not used" in dsh.notices[0]


def test_a_huge_file_is_cut_and_crowds_out_no_other(dsh):
    (dsh.home / "AGENTS.md").write_text("é" * 500_000)
    dsh.file("AGENTS.md", "rules")
    dsh.start().play()
    home, project = told(dsh)
    assert home.partition("\n")[0] == "é" * ((65536 - 5) // 2) and "left out" in home and project == "rules"
    assert "64 KiB" in dsh.notices[0]


def test_an_additional_directory_has_its_own(dsh, tmp_path):
    (other := tmp_path.resolve() / "other").mkdir()
    (other / "AGENTS.md").write_text("other")
    start_in(dsh, dsh.workspace, other).play(call("read", file_path=other / "a"))
    assert (told(dsh, 0), told(dsh)) == ([], ["other"])


def test_another_folder_can_stand_in_for_the_project(dsh):
    for folder, text in ((".", "changed"), ("../base", "trusted")):
        for name in ("AGENTS.md", "sub/AGENTS.md"):
            dsh.file(f"{folder}/{name}", f"{text} {name}")
        dsh.file(f"{folder}/.dsh/skills/{text}.md", "---\ndescription: A skill\n---\n")

    @plugin()
    def review(ctx):
        async def configure(agent):
            agent.configure(projectRoot=str(dsh.workspace.parent / "base"))

        ctx.on(OPENED, configure, order=-1)

    dsh.start(review).play(call("read", file_path="sub/a"))
    assert told(dsh) == ["trusted AGENTS.md", "trusted sub/AGENTS.md"]
    everything = "".join(message.text for message in dsh.model.requests[-1].messages)
    assert "- trusted: A skill" in everything and "changed" not in everything


def test_imports_stay_inside_the_project_and_out_of_code(dsh):
    main = "See @docs/a.md, @../out.md, @link.md, @.env, `@docs/code.md` and @types/node."
    files = {"CLAUDE.md": main, "docs/a.md": "a @b.md", "docs/b.md": "b @../CLAUDE.md", "CLAUDE.local.md": "local"}
    for name, text in (files | {"docs/code.md": "code", "../out.md": "private", ".env": "private"}).items():
        dsh.file(name, text)
    (dsh.workspace / "link.md").symlink_to("../out.md")
    dsh.start().play()
    assert sorted(told(dsh)) == sorted(files.values())
    assert all(any(name in notice for notice in dsh.notices) for name in ("out.md", "link.md", ".env"))


@pytest.mark.parametrize(
    ("name", "head"),
    [
        (".cursor/rules/ts.mdc", "globs: *.{ts,tsx}, lib/**\nalwaysApply: false"),
        (".cursor/rules/web/ts.mdc", 'description:\nglobs: ["src/**/*.ts"]'),
        (".claude/rules/ts.md", "paths:\n  - src/**/*.ts"),
    ],
)
def test_a_rule_waits_for_a_file_that_it_is_about(dsh, name, head):
    dsh.file(name, f"---\n{head}\n---\nthe rule")
    talk = dsh.start()
    talk.play(call("read", file_path=dsh.file("src/a.py", "")))
    assert told(dsh) == []
    talk.play(call("read", file_path=dsh.file("src/a.ts", "")))
    assert told(dsh) == ["the rule"]


def test_a_cursor_rule_applies_always_on_request_or_by_hand(dsh):
    heads = {"always": "alwaysApply: true", "asked": "description: On releases", "manual": "alwaysApply: false"}
    for name, head in heads.items():
        dsh.file(f".cursor/rules/{name}.mdc", f"---\n{head}\n---\n{name}")
    dsh.start().play()
    text = "\n".join(each.text for each in dsh.model.requests[0].messages)
    assert told(dsh) == ["always"] and "asked.mdc: On releases" in text and "manual" not in text

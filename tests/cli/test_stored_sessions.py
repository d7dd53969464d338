import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from dsh_acp.testing import call, say
from support.editor import choose
from support.programs import need

FORMAT_1 = Path(__file__).parents[1] / "fixtures/format-1"
HOSTILE = "<script>document.title='owned'</script><img src=x onerror=alert(1)>"
READ, EDIT = call("read", file_path="a.txt"), call("edit", file_path="a.txt", old_string="alpha", new_string=HOSTILE)


def record(desk, *moves, prompt="Change it."):
    editor, desk.server.script = desk.open(), list(moves)
    editor.prompt(prompt)
    editor.close()
    return editor.session


def test_list_show_search_export_and_delete(desk):
    desk.file("a.txt", "alpha\n")
    session, other = record(desk, READ, EDIT, say("Über done."), prompt="About \x1b[2Jpears"), record(desk)
    assert [line.split()[0] for line in desk.run("sessions", "list").stdout.splitlines()] == [other, session]
    shown = desk.run("sessions", "show", session).stdout
    assert f"```diff\n@@ -1,1 +1,1 @@\n-alpha\n+{HOSTILE}\n```" in shown and "\x1b" not in shown
    found = desk.run("sessions", "search", "üBER").stdout
    assert found.startswith(session) and found.endswith("    Über done.\n")
    assert desk.run("sessions", "search", "BER DON").stdout == found
    assert desk.run("sessions", "search", "done. Über").stdout == ""
    header, *events = map(json.loads, desk.run("sessions", "export", session, "--format", "jsonl").stdout.splitlines())
    assert (header["id"], events[-1]["type"]) == (session, "turn/end")
    assert [desk.run("sessions", "delete", session).returncode for _ in range(2)] == [0, 2]


def test_the_html_page_in_a_browser_keeps_text_as_text(desk):
    desk.file("a.txt", "alpha\n")
    session = record(desk, READ, EDIT, say(HOSTILE), prompt=f"</title>{HOSTILE}")
    page = desk.file("page.html", desk.run("sessions", "export", session, "--format", "html").stdout)
    flags = ["--headless", "--disable-gpu", "--disable-background-networking", "--disable-component-update"]
    flags += ["--no-first-run", f"--user-data-dir={desk.root}/browser", *["--no-sandbox"] * (os.geteuid() == 0)]
    dom = subprocess.check_output([need("chromium"), *flags, "--dump-dom", page.as_uri()], text=True)
    assert not re.search("<(script|img)", dom) and dom.count("&lt;script&gt;") == 5
    assert dom.count('<rect class="cached"') == 3 and '<span class="removed">-alpha' in dom


def test_verify_reports_a_broken_invariant(desk):
    desk.patch("- {id: session-persistence-jsonl, config: {compression: none}}")
    log = desk.home / "sessions" / record(desk) / "session.jsonl"
    log.write_text(log.read_text().replace('"step/end"', '"step/start"'))
    done = desk.run("sessions", "verify")
    assert done.returncode == 1 and "it comes inside a step" in done.stderr


def test_a_stored_session_of_format_1_opens_whole_and_goes_on(desk):
    shutil.copytree(FORMAT_1, desk.home / "sessions/format-1")
    editor = desk.connect().open("session/load", sessionId="format-1")
    assert editor.text("user_message_chunk") == "Greet in French./compactAnd once more."
    assert [(each["title"], each["status"]) for each in editor.calls()] == [
        ("Read hello.txt", "completed"), ("Edit hello.txt", "completed"), ("cat hello.txt", "failed"),
    ]  # fmt: skip
    assert (editor.calls()[1]["content"][0]["newText"], editor.opened["modes"]["currentModeId"]) == (
        "Bonjour\n",
        "plan",
    )
    assert editor.prompt() == "end_turn"
    assert b"hello.txt now greets in French." in desk.server.last.raw and b"Encore." in desk.server.last.raw


def test_a_replay_maps_paths_repeats_approvals_and_leaves_the_folder_alone(desk):
    path, editor = desk.file("a.txt", "alpha\n"), desk.open()
    command = call("bash", command=f"cat '{path}'; pwd; echo more >> '{path}'", description="Look")
    desk.server.script = [call("read", file_path=path), EDIT, command]
    editor.prompt()
    editor.handlers["session/request_permission"] = choose("reject_once")
    desk.server.script = [call("write", file_path="b.txt", content="b")]
    editor.prompt()
    editor.handlers["session/request_permission"] = lambda params: {"outcome": {"outcome": "cancelled"}}
    desk.server.script = [command]
    editor.prompt()
    editor.request("session/set_mode", modeId="read-only")
    editor.prompt("/undo")
    editor.prompt()
    path.write_text("alpha\n")
    exported = desk.root / "log.jsonl"
    exported.write_text(desk.run("sessions", "export", editor.session, "--format", "jsonl").stdout)
    asked = len(desk.server.requests)
    for source in (editor.session, exported, next(desk.home.glob("sessions/*/*.zstd"))):
        done = desk.run("replay", source)
        assert done.returncode == 0, done.stderr
    assert (path.read_text(), len(desk.server.requests), len(os.listdir(desk.home / "sessions"))) == (
        "alpha\n",
        asked,
        1,
    )
    desk.patch("- {id: tool-fs-search, disabled: true}")
    assert re.search(
        r'differs in turn 1, at event \d+, the request:[^$]*\n-{"name": "glob"', desk.run("replay", exported).stderr
    )


@pytest.mark.parametrize("tool", ["write", "bash"])
def test_a_replay_touches_nothing_outside_even_if_the_recording_did(desk, tool):
    outside, desk.env["DSH_PERMISSION_MODE"] = desk.root / "user/outside.txt", "danger-full-access"
    moves = {
        "write": {"file_path": outside, "content": "x"},
        "bash": {"command": f"touch {outside}", "description": "x"},
    }
    session = record(desk, call(tool, **moves[tool]))
    outside.unlink()
    assert (desk.run("replay", session).returncode, outside.exists()) == (1, False)

"""Two processes on one live session."""

import json
import signal
import sys
import threading

import pytest

from dsh_acp.testing import call, say
from support.commands import bash, eventually, need_sandbox
from support.editor import Refused, choose
from support.model_server import chunk, stream
from support.postgres import PATCH

FILES = {"fs": {"readTextFile": True, "writeTextFile": True}}
WRITE = call("write", file_path="a.txt", content="a\n")


@pytest.fixture
def holder(desk):
    desk.env["DSH_HOME"] = str(desk.root / ("a long home " * 12).strip())  # longer than a socket's path may be
    editor = desk.open()
    editor.prompt("first")
    return editor


def join(desk, holder, **capabilities):
    return desk.connect(**capabilities).open("session/load", sessionId=holder.session)


def log(desk, editor, type):
    lines = desk.run("sessions", "export", editor.session, "--format", "jsonl").stdout.splitlines()
    return [event["data"] for event in map(json.loads, lines[1:]) if event["type"] == type]


def test_each_sees_the_others_prompts_and_the_log_names_the_face(desk, holder):
    guest = join(desk, holder)
    assert guest.prompt("second") == "end_turn"
    assert desk.run("--session", holder.session, "third").stdout == "Done.\n"
    eventually(lambda: holder.text() == guest.text() == "Done." * 3)
    assert (holder.text("user_message_chunk"), guest.text("user_message_chunk")) == ("secondthird", "firstthird")
    assert [each["face"] for each in log(desk, holder, "inbox/add")] == ["acp", "acp", "headless"]


def test_a_newcomer_gets_the_reply_in_flight_and_the_open_approval(desk, holder):
    hold = threading.Event()
    desk.server.script = [stream(chunk(content="one "), hold, chunk("stop", content="two")), WRITE]
    holder.handlers["session/request_permission"] = lambda params: threading.Event().wait(20)
    turn = holder.start_prompt()
    eventually(lambda: "one" in holder.text())
    watcher = join(desk, holder)
    watcher.handlers = holder.handlers
    hold.set()
    turn.result(20)
    eventually(lambda: watcher.text() == "Done.one two")

    turn = holder.start_prompt()
    eventually(lambda: holder.sent("session/request_permission") and watcher.sent("session/request_permission"))
    join(desk, holder)
    assert turn.result(20)["stopReason"] == "end_turn"
    assert (desk.workspace / "a.txt").exists()
    eventually(lambda: holder.sent("$/cancel_request") and watcher.sent("$/cancel_request"))


def test_files_go_through_a_guests_buffers(desk, holder):
    desk.file("a.txt", "alpha\n")
    guest = join(desk, holder, **FILES)
    buffer = {"content": "alpha\ntyped\n"}
    guest.handlers["fs/read_text_file"] = lambda params: dict(buffer)
    guest.handlers["fs/write_text_file"] = lambda params: buffer.update(content=params["content"])
    desk.server.script = [
        call("read", file_path="a.txt"),
        call("edit", file_path="a.txt", old_string="alpha", new_string="beta"),
    ]
    holder.prompt()
    assert (buffer["content"], (desk.workspace / "a.txt").read_text()) == ("beta\ntyped\n", "alpha\n")


def test_a_guests_errors_and_withdrawals_are_as_a_holders(desk, holder):
    guest = join(desk, holder)
    with pytest.raises(Refused, match="no mode") as refusal:
        guest.request("session/set_mode", modeId="unknown")
    assert refusal.value.code == -32602
    desk.server.script = [stream(chunk(content="Half"), threading.Event())]
    turn = guest.start_prompt()
    eventually(lambda: "Half" in guest.text())
    guest.send(method="$/cancel_request", params={"requestId": turn.id})
    assert turn.result(20)["stopReason"] == "cancelled"


def test_a_turn_goes_on_when_the_guest_that_sent_it_is_killed(desk, holder):
    guest = join(desk, holder)
    allow = threading.Event()
    guest.handlers["session/request_permission"] = lambda params: threading.Event().wait(20)
    holder.handlers["session/request_permission"] = lambda params: allow.wait(20) and choose("allow_once")(params)
    desk.server.script = [WRITE]
    guest.start_prompt()
    eventually(lambda: guest.sent("session/request_permission"))
    guest.close(kill=True)
    allow.set()
    eventually((desk.workspace / "a.txt").exists)


@pytest.mark.parametrize("kill", [True, False])
def test_one_guest_takes_over_at_its_prompt_and_the_other_follows(desk, holder, kill):
    first, second = join(desk, holder), join(desk, holder)
    desk.server.script = [stream(chunk(content="Half"), threading.Event())]
    holder.start_prompt("cut")
    eventually(lambda: "Half" in second.text())
    first.start_prompt("queued")
    eventually(lambda: len(log(desk, holder, "inbox/add")) == 3)
    holder.close(kill=kill)
    eventually(lambda: any("_meta" in each for each in second.updates("session_info_update")))
    assert first.prompt("next") == "end_turn"
    assert [each["content"] for each in desk.server.last.body["messages"][-2:]] == ["queued", "next"]
    eventually(lambda: second.text("user_message_chunk") == "firstcutqueuednext")
    assert second.text().count("Half") == 1
    assert desk.run("sessions", "verify").returncode == 0


def test_a_frozen_guest_slows_nobody_and_catches_up(desk, holder):
    guest = join(desk, holder)
    guest.process.send_signal(signal.SIGSTOP)
    desk.server.script = [say("x" * 3_000_000)]
    try:
        assert holder.prompt() == "end_turn"
    finally:
        guest.process.send_signal(signal.SIGCONT)
    eventually(lambda: guest.text() == holder.text())


def test_a_run_whose_options_need_the_agent_does_not_join(desk, holder):
    done = desk.run("--session", holder.session, "--output-schema", str(desk.file("schema.json", "{}")), "Go.")
    assert (done.returncode, "open in another dsh process" in done.stderr) == (1, True)


def test_on_another_machine_the_refusal_names_the_holder(desk, postgres):
    desk.patch(PATCH)
    desk.env["DSH_POSTGRES_DSN"] = postgres.new_database()
    holder = desk.open()
    holder.prompt()
    desk.env["DSH_HOME"] = str(desk.root / "elsewhere")
    done = desk.run("--patch", str(desk.home / "cordis.patch.yml"), "--session", holder.session, "Go.")
    assert f"another dsh process (dsh {holder.process.pid} on " in done.stderr


KNOCK = """
import glob, os, socket, sys
os.chdir(sys.argv[1])
try:
    key = open("attach.key", "rb").read()
except OSError:
    key = b""
connection = socket.socket(socket.AF_UNIX)
try:
    connection.connect(glob.glob("sockets/*")[0])
    connection.sendall(key.ljust(64, b"0") + b'{"id": 1, "method": "cancel"}\\n')
    print("let in" if connection.recv(100) else "turned away")
except OSError:
    print("turned away")
"""


@pytest.mark.parametrize(
    ("backend", "mode", "outcome"),
    [
        ("bubblewrap", "workspace-write", "turned away"),
        ("landlock", "workspace-write", "turned away"),
        ("auto", "danger-full-access", "let in"),
    ],
)
def test_a_sandboxed_command_cannot_attach(dsh, backend, mode, outcome):
    dsh.patch(f"- {{id: sandbox, config: {{backend: {backend}}}}}")
    need_sandbox(dsh)
    dsh.file("knock.py", KNOCK)
    turn = dsh.start(mode=mode).play(bash(f"{sys.executable} knock.py '{dsh.home}'"))
    assert turn.results[0].startswith(outcome)

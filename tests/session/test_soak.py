"""Kills dsh at random moments, while a second client is attached. `DSH_KILLS=500` is the long run."""

import os
import random
import time
from contextlib import suppress

import pytest

from dsh_acp.testing import call, say, together
from support.commands import eventually
from support.editor import Refused
from support.model_server import BREAK, chunk, failure, stream

KILLS, KILLS_A_SESSION = int(os.environ.get("DSH_KILLS", "12")), 10


def unanswered(messages):
    pending = []
    for message in messages:
        if message["role"] == "tool":
            pending.remove(message["tool_call_id"])
        elif pending:
            break
        else:
            pending = [each["id"] for each in message.get("tool_calls", ())]
    return pending


@pytest.mark.timeout(60 + 10 * KILLS)
def test_every_killed_session_reopens_verifies_and_goes_on(desk):
    moments, moves = random.Random(1), random.Random(2)
    desk.patch(
        "[{id: llm-retry, config: {initialDelayMs: 1}}, {id: compaction-basic, config: {thresholdTokens: 6000}}]"
    )

    def model(request):
        number = len(desk.server.requests)
        if not request.body.get("tools") or request.body["messages"][-1]["content"] == "Are you there?":
            return say("Here.")
        command = call("bash", command=f"echo {number} >> ran.txt", description="Count")
        write = call("write", file_path=f"{number}.txt", content="text\n" * 200)
        broken = [failure(503, "busy"), stream(chunk(content="Ha"), BREAK)]
        return moves.choice([command, write, together(write, command, call("read", file_path="ran.txt")), *broken])

    desk.server.fallback, session, asked = model, None, set()
    for kill in range(KILLS + 1):
        editor = desk.connect()
        if session:
            editor.open("session/load", sessionId=session)
            assert all(prompt in editor.text("user_message_chunk") for prompt in asked)
            assert {each["status"] for each in editor.calls()} <= {"completed", "failed"}
            assert editor.prompt("Are you there?") == "end_turn"
        if kill % KILLS_A_SESSION == 0:
            session, asked = editor.open().session, set()
            editor.prompt("Are you there?")
        guest = desk.connect().open("session/load", sessionId=session)
        sender = guest if kill % 2 else editor
        before, turn = len(desk.server.requests), sender.start_prompt(f"<task {kill}>")
        if kill == 0:  # however slow the machine is, a command has run
            eventually((desk.workspace / "ran.txt").exists, 60)
        time.sleep(moments.uniform(0, 0.25))
        editor.close(kill=True)
        guest.cancel()  # its prompt may have come after the kill, and would then run for ever
        with suppress(EOFError, Refused):
            turn.result()
        if kill % 3 == 0:
            assert guest.prompt("Are you there?") == "end_turn"
            assert {each["status"] for each in guest.calls()} <= {"completed", "failed"}
        guest.close(kill=True)
        if any(f"<task {kill}>".encode() in request.raw for request in desk.server.requests[before:]):
            asked.add(f"<task {kill}>")  # what the model was sent is in the log
        assert desk.run("sessions", "verify", session).returncode == 0
        whole = [request for request in desk.server.requests[before:] if request.raw.endswith(b"}")]
        assert [pending for request in whole if (pending := unanswered(request.body["messages"]))] == []
    ran = (desk.workspace / "ran.txt").read_text().split()
    assert len(ran) == len(set(ran)) > 0

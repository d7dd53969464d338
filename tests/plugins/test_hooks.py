import json

import pytest

from dsh_acp import UsageError
from dsh_acp.testing import call

WRITE = call("write", file_path="a.txt", content="$(touch x)")


def hooked(dsh, event, command, matcher="", **more):
    groups = [{"matcher": matcher, "hooks": [{"type": "command", "command": command, **more}]}]
    dsh.patch(json.dumps([{"id": "hooks", "config": {event: groups}}]))
    return dsh.start(mode="workspace-write")


def says(**specific):
    return f"echo '{json.dumps({'hookSpecificOutput': specific})}'"


def test_a_hook_gets_the_call_on_stdin(dsh):
    talk = hooked(dsh, "PreToolUse", "cat >> seen", "Edit|Write")
    talk.play(call("glob", pattern="*"), WRITE)
    seen = json.loads((dsh.workspace / "seen").read_text())
    assert (seen["hook_event_name"], seen["session_id"], seen["tool_name"]) == ("PreToolUse", talk.id, "write")
    assert seen["tool_input"] == {"file_path": str(dsh.workspace / "a.txt"), "content": "$(touch x)"}


@pytest.mark.parametrize(
    ("command", "written", "told"),
    [
        ("echo house-rule >&2; exit 2", False, "model"),
        (says(permissionDecision="deny", permissionDecisionReason="house-rule"), False, "model"),
        (says(permissionDecision="ask", permissionDecisionReason="house-rule"), False, "model"),
        ("echo house-rule >&2; exit 1", True, "user"),
        ("sleep 999 # house-rule", True, "user"),
    ],
)
def test_what_a_hook_can_say_before_a_call(dsh, command, written, told):
    dsh.user.decision = "rejected"
    turn = hooked(dsh, "PreToolUse", command, timeout=0.2 if "sleep" in command else 60).play(WRITE)
    assert (dsh.workspace / "a.txt").exists() == written
    assert "house-rule" in (turn.results if told == "model" else dsh.notices)[0]


def test_a_hooks_allow_lifts_no_rule(dsh):
    talk = hooked(dsh, "PreToolUse", says(permissionDecision="allow"))
    talk.set_mode("read-only")
    assert talk.play(WRITE).results[0].startswith("PERMISSION_DENIED")


def test_a_hook_after_a_call_speaks_to_the_model(dsh):
    assert hooked(dsh, "PostToolUse", "echo lint-failed >&2; exit 2").play(WRITE).results[0].endswith("lint-failed")


def test_a_prompt_can_be_stopped_or_given_context(dsh):
    talk = hooked(dsh, "UserPromptSubmit", "grep -q hunter2 && { echo no-secrets >&2; exit 2; }; echo on-main")
    talk.prompt("my password is hunter2")
    assert dsh.model.requests == [] and "no-secrets" in dsh.notices[0]
    talk.prompt("Hello")
    text = "\n".join(message.text for message in dsh.model.requests[0].messages)
    assert "on-main" in text and "hunter2" not in text


def test_a_stop_hook_knows_that_it_has_kept_the_turn_going(dsh):
    talk = hooked(dsh, "Stop", """grep -q '"stop_hook_active":true' || { echo run-the-tests >&2; exit 2; }""")
    assert talk.play().text == talk.play().text == "Done.Done."


def test_a_bad_matcher_stops_the_start(dsh):
    with pytest.raises(UsageError, match="row hooks: the matcher"):
        hooked(dsh, "PreToolUse", "true", "write(")

import threading

import pytest

from dsh_acp.testing import call, say
from support.commands import eventually
from support.editor import Refused

DELEGATE = call("subagent", description="Write", prompt="Write a.txt.")


def test_the_status_of_keys_and_sessions(desk):
    editor = desk.open()
    assert {"label": "deepseek-official"} in editor.request("auth/status")["accounts"]
    editor.prompt()
    assert editor.request("session/status") == {"status": "open"}
    editor.request("session/close")
    assert editor.request("session/status") == {"status": "saved"}
    with pytest.raises(Refused) as refusal:
        editor.request("session/status", sessionId="absent")
    assert refusal.value.code == -32002
    del desk.env["DEEPSEEK_API_KEY"], desk.env["OPENAI_BASE_URL"]
    assert desk.connect().request("auth/status") == {"state": "unauthenticated", "accounts": []}


def test_a_turns_tokens_and_the_window_of_a_new_model(desk):
    editor = desk.open()
    answer, sent = editor.start_prompt().result(60), len(desk.server.last.raw) // 4
    assert answer["usage"] == {"inputTokens": sent, "outputTokens": 5, "cachedReadTokens": 0, "totalTokens": sent + 5}
    assert answer["_meta"]["dsh"]["text"] == "Done."
    editor.request("session/set_config_option", configId="model", value="openai/other")
    assert [each["size"] for each in editor.updates("usage_update")] == [1_048_576, 128_000]


def test_a_notice_of_the_start_comes_once_the_editor_knows_the_session(desk):
    desk.file(".dsh/skills/broken.md", "---\ndescription: A head that never ends\n")
    editor = desk.open(session={"notices": {}})
    eventually(lambda: editor.updates("notice"))
    kinds = [each["update"]["sessionUpdate"] for each in editor.sent("session/update")]
    assert kinds == ["available_commands_update", "available_commands_update", "notice"]


def test_a_subagent_is_a_session_for_a_client_that_can_show_one(desk):
    editor = desk.open(subagents={})
    desk.server.script = [DELEGATE, call("write", file_path="a.txt", content="a"), say("Written.")]
    editor.prompt()
    announced, *changes = editor.updates("subagent_update")
    child = announced["sessionId"]
    assert [each.get("state") or each["title"] for each in changes] == [
        {"state": "running"},
        "Write a.txt.",
        {"state": "idle", "stopReason": "end_turn"},
    ]
    own = [each["update"] for each in editor.sent("session/update") if each["sessionId"] == child]
    assert own[0]["content"] == [{"type": "text", "text": "Write a.txt."}]
    assert [each["name"] for each in own if each["sessionUpdate"] == "tool_call"] == ["write"]
    assert "".join(each["content"]["text"] for each in own if "message_chunk" in each["sessionUpdate"]) == "Written."
    assert [each["sessionId"] for each in editor.sent("session/request_permission")] == [child]
    assert len(editor.updates("tool_call")) == 2


def test_a_subagents_session_can_only_be_cancelled(desk):
    editor = desk.open(subagents={})
    editor.handlers["session/request_permission"] = lambda params: threading.Event().wait(20)
    desk.server.script = [DELEGATE, call("write", file_path="a.txt", content="a")]
    turn = editor.start_prompt()
    child = eventually(lambda: editor.sent("session/request_permission"))[0]["sessionId"]
    with pytest.raises(Refused, match="can only be cancelled"):
        editor.request("session/set_mode", sessionId=child, modeId="plan")
    editor.send(method="session/cancel", params={"sessionId": child})
    assert turn.result(20)["stopReason"] == "end_turn"
    assert editor.updates("subagent_update")[-1]["state"]["stopReason"] == "cancelled"

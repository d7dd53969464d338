"""What is particular to Responses."""

import pytest

from dsh_acp.seams.llm import Reply, Usage
from dsh_acp.session.messages import Image, ToolCall
from support.model_server import call_item, document, failure, message_item, reasoning_item, response_events, stream

READ = Reply("", "Hm.", (ToolCall("a", "read", "{}"),))


@pytest.fixture
def talk(connect):
    return connect("responses", "gpt-6.2-sol")


def kinds(request):
    return [item.get("type") or item["role"] for item in request.body["input"]]


def test_the_request_is_stateless(talk, server):
    talk.ask(effort="high", cache_key="session-1")
    body = server.last.body
    assert (server.last.path, body["store"], body["prompt_cache_key"]) == ("/responses", False, "session-1")
    assert body["reasoning"] == {"effort": "high", "summary": "auto"}
    assert body["include"] == ["reasoning.encrypted_content"]
    assert (body["tools"][0]["name"], body["tools"][0]["strict"]) == ("read", False)


def test_a_model_that_does_not_reason_is_not_asked_to(connect, server):
    connect("responses", "gpt-4.1").ask()
    assert not {"reasoning", "include"} & set(server.last.body)


def test_it_is_the_default_only_at_openai_itself(connect, monkeypatch):
    def wire():
        provider = connect("openai").provider
        return provider.vendor.wire(provider.address()).rpartition(":")[2]

    assert wire() == "Chat"
    monkeypatch.delenv("OPENAI_BASE_URL")
    assert wire() == "Responses"


def test_items_go_back_in_order_with_their_phase(talk, server):
    items = [
        reasoning_item("First.", "Second."),
        message_item("Looking.", phase="commentary"),
        call_item("a", "read", "{}"),
        message_item("Found.", "msg_2", phase="final_answer"),
    ]
    server.script = [stream(*response_events(*items))]
    reply = talk.ask()
    talk.ask(None)
    assert (reply.reasoning, reply.text) == ("First.\n\nSecond.", "Looking.\n\nFound.")
    assert server.last.body["input"][2:6] == items


@pytest.mark.parametrize(
    "items",
    [
        [reasoning_item("Hm.", sealed=None), message_item("So.", phase="final_answer")],
        [message_item("So.", phase="final_answer"), reasoning_item("Cut short.")],
    ],
)
def test_reasoning_that_the_server_would_refuse_stays_behind(talk, server, items):
    server.script = [stream(*response_events(*items))]
    talk.ask()
    talk.ask()
    kept = {"type": "message", "role": "assistant", "phase": "final_answer", "content": "So."}
    assert server.last.body["input"][2:-1] == [kept]


def test_reasoning_of_another_account_is_left_out_for_good(talk, server):
    server.script = [READ, document({"error": {"code": "invalid_encrypted_content", "message": "No."}}, 400)]
    for _ in range(3):
        talk.ask()
    assert ["reasoning" in kinds(request) for request in server.requests] == [False, True, False, False]


def test_an_account_that_may_not_see_summaries(talk, server):
    server.script = [failure(400, "Your organization must be verified to generate reasoning summaries.")]
    talk.ask()
    talk.ask()
    assert ["reasoning" in request.body for request in server.requests] == [True, False, False]


def test_an_image_is_part_of_its_result(talk, server):
    server.script = [READ]
    talk.ask(result=("Seen.", (Image("image/png", "AAAA"),)))
    talk.ask(None)
    assert [part["type"] for part in server.last.body["input"][-1]["output"]] == ["input_text", "input_image"]


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("server_error", "transient"),
        ("rate_limit_exceeded", "transient"),
        ("context_length_exceeded", "overflow"),
        ("invalid_prompt", "rejected"),
        ("insufficient_quota", "fatal"),
        ("vector_store_timeout", "fatal"),
    ],
)
def test_failures_inside_a_stream(talk, server, code, kind):
    error = {"code": code, "message": "its own words"}
    server.script = [stream(*response_events(status="failed", error=error)), stream({"type": "error", **error})]
    for failed in (talk.fail(), talk.fail()):
        assert failed.kind == kind and "its own words" in str(failed)


def test_a_completed_reply_that_has_used_up_the_limit(talk, server):
    server.script = [Reply("Once upon", usage=Usage(9, 20))]
    assert talk.ask(max_tokens=20).finish == "length"


def test_a_stream_without_its_end(talk, server):
    server.script = [stream(*response_events(message_item("Half"))[:-1])]
    assert talk.fail().kind == "transient"


def test_a_server_that_does_not_stream(talk, server):
    output = [reasoning_item("Hm."), message_item("So."), call_item("a", "read", "{}")]
    server.script = [document({"object": "response", "status": "completed", "output": output})]
    reply = talk.ask()
    assert (reply.reasoning, reply.text, [call.name for call in reply.calls]) == ("Hm.", "So.", ["read"])

"""Messages: signed thinking and cache marks."""

import pytest

from dsh_acp.seams.llm import Reply
from dsh_acp.session.messages import ToolCall
from support.model_server import KEY, block, document, ending, failure, stream

THOUGHTFUL = Reply("So.", "Hm.", (ToolCall("", "read", "{}"),))


@pytest.fixture
def talk(connect):
    return connect("anthropic")


def test_the_request(talk, server):
    server.script = [Reply(calls=THOUGHTFUL.calls * 2)]
    talk.ask()
    talk.messages[-1].error = True
    talk.ask(None)
    body, headers = server.last.body, server.last.headers
    assert (server.last.path, headers["x-api-key"], headers["anthropic-version"]) == ("/v1/messages", KEY, "2023-06-01")
    assert (body["max_tokens"], set(body["tools"][0])) == (32_000, {"name", "description", "input_schema"})
    assert [result.get("is_error") for result in body["messages"][2]["content"]] == [None, True]


def test_blocks_go_back_unchanged_and_in_order(talk, server):
    blocks = [
        {"type": "thinking", "thinking": "", "signature": "s1"},
        {"type": "text", "text": "First."},
        {"type": "tool_use", "id": "toolu_1", "name": "read", "input": {"n": 1}},
        {"type": "redacted_thinking", "data": "opaque"},
        {"type": "tool_use", "id": "toolu_2", "name": "read", "input": {}},
    ]
    sent = [*blocks, {"type": "text", "text": "\n"}, {"type": "thinking", "thinking": "Never signed"}]
    server.script = [stream(*(each for index, start in enumerate(sent) for each in block(index, start)), *ending())]
    talk.ask()
    talk.ask(None)
    assert server.last.body["messages"][1]["content"] == blocks


def test_thinking_from_before_a_change_is_left_out(talk, server):
    server.fallback = THOUGHTFUL
    talk.ask()
    talk.ask()
    talk.ask(stable_since=talk.messages[3].seq)
    replies = [message["content"] for message in server.last.body["messages"] if message["role"] == "assistant"]
    assert [reply[0]["type"] for reply in replies] == ["text", "thinking"]
    assert replies[0][-1]["id"] == server.last.body["messages"][2]["content"][0]["tool_use_id"]


def test_a_refused_signature_is_never_sent_again(connect, talk, server):
    server.fallback = THOUGHTFUL
    talk.ask()
    server.script = [failure(400, "messages.1.content.0: Invalid `signature` in `thinking` block")]
    talk.ask()
    restarted = connect("anthropic", messages=talk.messages)
    restarted.ask()
    restarted.ask()
    assert [request.raw.count(b'"signature"') for request in server.requests] == [0, 1, 0, 1, 2]


def test_the_cache_is_marked_at_the_ends_of_this_request_and_the_last(talk, server):
    for _ in range(4):
        talk.ask()
    body = server.last.body
    assert [n for n, message in enumerate(body["messages"]) if "cache_control" in message["content"][-1]] == [4, 6]
    assert "cache_control" in body["system"][0] and server.last.raw.count(b"cache_control") == 3


def test_the_prompt_counts_what_was_cached(talk, server):
    usage = {"input_tokens": 5, "cache_creation_input_tokens": 20, "cache_read_input_tokens": 100, "output_tokens": 1}
    start = {"type": "message_start", "message": {"usage": usage}}
    server.script = [stream(start, {"type": "ping"}, *ending(output_tokens=9, input_tokens=None))]
    assert talk.ask().usage == (125, 9, 100, 20)


def test_a_server_that_does_not_stream(talk, server):
    server.script = [
        document({"type": "message", "content": [{"type": "text", "text": "All."}], "stop_reason": "end_turn"})
    ]
    assert talk.ask().text == "All."


def test_deepseek_speaks_messages_at_its_anthropic_address(connect, server):
    talk = connect("deepseek", baseURL=f"{server.url}/anthropic/")
    server.script = [THOUGHTFUL]
    talk.ask()
    talk.ask(effort="max", stable_since=99)
    body = server.last.body
    assert (server.last.path, body["output_config"]) == ("/anthropic/v1/messages", {"effort": "max"})
    assert body["messages"][1]["content"][0]["thinking"] == "Hm."

"""Chat Completions, as each server bends it."""

import pytest

from dsh_acp.seams.llm import Reply
from dsh_acp.session.messages import Image, ToolCall
from support.model_server import BREAK, chunk, document, failure, stream

A, B = '{"n": 1}', '{"n": 2}'


@pytest.fixture
def talk(connect):
    return connect("openai")


def piece(arguments, name=None, **head):
    return chunk(tool_calls=[{**head, "function": {"name": name, "arguments": arguments}}])


CALLS = {
    "Gemini: no index": [piece(A, "read", id="1"), piece(B, "read", id="2")],
    "Ollama: one index": [piece(A, "read", id="1", index=0), piece(B, "read", id="2", index=0)],
    "neither index nor id": [piece(A, "read"), piece(B[:3], "read"), piece(B[3:])],
    "vLLM: later ids empty": [
        piece("", "read", id="1", index=0),
        piece(A, "", id="", index=0),
        piece(B, "read", index=1),
    ],
    "an id for each fragment": [piece(A[:3], "read", id="1", index=0), piece(A[3:], id="2", index=0), piece(B, "read")],
    "the name in each fragment": [*(piece(part, "read", index=0) for part in (A[:3], A[3:], "")), piece(B, "read")],
    "the name in fragments": [piece("", "re", index=0), piece(A, "ad", index=0), piece(B, "read", index=1)],
    "interleaved": [piece("", "read", index=0), piece("", "read", index=1), piece(B, index=1), piece(A, index=0)],
    "an empty fragment": [piece(A, "read", index=0), piece(B, "read", index=1), piece("", index=2)],
}


@pytest.mark.parametrize("events", CALLS.values(), ids=CALLS)
def test_calls_are_told_apart(talk, server, events):
    server.script = [stream(*events, chunk("stop"))]
    assert [(call.name, call.arguments) for call in talk.ask().calls] == [("read", A), ("read", B)]


def test_arguments_as_an_object_or_not_at_all(talk, server):
    server.script = [stream(piece({"n": 1}, "read", index=0), piece(None, "list", index=1), chunk("stop"))]
    assert [call.arguments for call in talk.ask().calls] == ['{"n":1}', "{}"]


def test_azure_sends_chunks_with_nothing_in_them(talk, server):
    empty = [{"choices": []}, {"choices": [{"content_filter_results": {}}]}, {"usage": None}]
    server.script = [stream(*empty, chunk("length", content="So"), chunk(None), *empty)]
    reply = talk.ask()
    assert (reply.text, reply.finish) == ("So", "length")


@pytest.mark.parametrize("end", [[chunk("stop")], [chunk("stop"), BREAK], [b"data: [DONE]"]])
def test_either_mark_ends_a_reply(talk, server, end):
    server.script = [stream(chunk(content="All."), *end)]
    assert talk.ask().text == "All."


def test_a_server_that_does_not_stream(talk, server):
    server.script = [document({"choices": [{"message": {"content": "All."}, "finish_reason": "stop"}]})]
    assert talk.ask().text == talk.deltas[0].text == "All."


def test_deepseek_counts_its_cache_hits(connect, server):
    usage = {"prompt_tokens": 90, "completion_tokens": 3, "prompt_cache_hit_tokens": 64}
    server.script = [stream(chunk("stop", content="Hi") | {"usage": usage})]
    assert connect("deepseek").ask().usage == (90, 3, 64, 0)


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
def test_reasoning_goes_back_in_the_field_that_it_came_in(talk, server, field):
    server.script = [stream(chunk(**{field: "Hm."}), chunk("stop", content="So."))]
    assert talk.ask().reasoning == "Hm."
    talk.ask()
    assert server.last.body["messages"][2] == {"role": "assistant", "content": "So.", field: "Hm."}


def test_signatures_go_back_to_their_model_alone(talk, server):
    text, secret = {"type": "reasoning.text", "index": 0}, {"type": "reasoning.encrypted", "data": "d"}
    details = [text | {"text": "H"}, text | {"text": "m"}, text | {"signature": "s"}, secret]
    signed = piece(A, "read", id="1", extra_content={"google": {"thought_signature": "t"}})
    server.script = [
        stream(
            b": OPENROUTER PROCESSING\n\n",
            *(chunk(reasoning_details=[each]) for each in details),
            signed,
            chunk("stop"),
        )
    ]
    talk.ask()
    talk.ask(None)
    sent = server.last.body["messages"][2]
    assert sent["reasoning_details"] == [text | {"text": "Hm", "signature": "s"}, secret]
    assert sent["tool_calls"][0]["extra_content"] == {"google": {"thought_signature": "t"}}
    talk.model = "another"
    talk.ask()
    assert b"reasoning_details" not in server.last.raw and b"extra_content" not in server.last.raw


def test_the_images_of_results_follow_the_last_result(talk, server):
    server.script = [Reply(calls=(ToolCall("a", "read", A), ToolCall("b", "read", B)))]
    talk.ask(result=("two\nlines", (Image("image/png", "AAAA"),)))
    talk.ask("And?")
    messages = server.last.body["messages"][3:]
    assert [message["role"] for message in messages] == ["tool", "tool", "user", "user", "user"]
    assert messages[0]["content"] == "two\nlines"
    assert messages[2]["content"][1] == {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


def refusing(field, words):
    return lambda request: failure(400, words) if f'"{field}"'.encode() in request.raw else Reply("Fine.", "Hm.")


@pytest.mark.parametrize(
    "move",
    [
        refusing("max_tokens", "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens'."),
        refusing("stream_options", "Unrecognized request argument supplied: stream_options"),
        refusing("reasoning_content", "'messages.2' : property 'reasoning_content' is unsupported"),
    ],
)
def test_a_refused_field_is_sent_once(talk, server, move):
    server.fallback = move
    assert [talk.ask(max_tokens=50).text for _ in range(3)] == ["Fine."] * 3
    assert len(server.requests) == 4


def test_the_name_of_the_limit_can_switch_back(talk, server):
    for refused, wanted in [("max_tokens", "max_completion_tokens"), ("max_completion_tokens", "max_tokens")]:
        server.fallback = refusing(refused, f"Unknown field: {refused}")
        talk.ask(max_tokens=50)
        assert server.last.body[wanted] == 50


def test_deepseek_behind_a_gateway_gets_all_reasoning(talk, server):
    talk.ask()
    server.script = [failure(400, "The `reasoning_content` in the thinking mode must be passed back to the API.")]
    talk.ask()
    assert server.last.body["messages"][2]["reasoning_content"] == ""


def test_a_habit_that_does_not_help_is_dropped(talk, server):
    server.script = [failure(400, "max_tokens is not supported")] * 2
    assert talk.fail(max_tokens=50).kind == "fatal"
    talk.ask(max_tokens=50)
    assert [request.body.get("max_tokens") for request in server.requests] == [50, None, 50]

"""The makers' own packages judge our requests, and our scripted server."""

import collections.abc
import itertools
import types
import typing

import anthropic
import openai
import pytest
import typing_extensions
from anthropic.types import RawMessageStreamEvent
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from openai.types.chat import ChatCompletionChunk
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses import ResponseStreamEvent
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from pydantic import TypeAdapter

from dsh_acp.seams.llm import Reply, Usage
from dsh_acp.session.messages import Image, ToolCall
from support.model_server import KEY, call_item, message_item, reasoning_item, response_events, stream

FORMATS = {
    "openai": ("gpt-5.4", CompletionCreateParamsStreaming),
    "responses": ("gpt-6.1-terra", ResponseCreateParamsStreaming),
    "anthropic": ("claude-sonnet-5-5", MessageCreateParamsStreaming),
}
PICTURE = (Image("image/png", "cGljdHVyZQ=="),)
CALLS = (ToolCall("a", "read", '{"n": 1}'), ToolCall("b", "read", '{"n": 2}'))
WHOLE = Reply("Look.", "Think.", CALLS, usage=Usage(100, 7, 60, 30))
HELLO = [{"role": "user", "content": "Hi."}]


def fits(value, shape):
    """pydantic would pass unknown keys, and would not look inside an `Iterable`."""
    origin, arguments = typing_extensions.get_origin(shape), typing_extensions.get_args(shape)
    if origin in (typing_extensions.Required, typing_extensions.NotRequired, typing.Annotated):
        return fits(value, arguments[0])
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, each) for each in arguments)
    if origin in (typing.Literal, typing_extensions.Literal):
        return value in arguments
    if origin in (list, collections.abc.Iterable, collections.abc.Sequence) or "SequenceNotStr" in str(origin):
        return isinstance(value, list) and all(fits(each, arguments[0]) for each in value)
    if typing_extensions.is_typeddict(shape):
        hints = typing_extensions.get_type_hints(shape, include_extras=True)
        required = {name for name, hint in hints.items() if typing.get_origin(hint) is typing_extensions.Required}
        known = isinstance(value, dict) and required <= set(value) <= set(hints)
        return known and all(fits(each, hints[name]) for name, each in value.items())
    return isinstance(value, origin or shape)


@pytest.mark.parametrize(("first", "second"), list(itertools.product(FORMATS, repeat=2)))
def test_each_request_of_a_conversation_that_changes_format(connect, server, first, second):
    messages = []
    for name in (first, second, first):
        model, shape = FORMATS[name]
        talk = connect(name, model, messages)
        server.script = [WHOLE._replace(reasoning="" if name == "openai" else "Think.")]  # OpenAI's Chat shows none
        talk.ask("See.", PICTURE, result=("Seen.", PICTURE), cache_key="session")
        assert fits(server.last.body, shape)
        talk.ask(None)
        assert fits(server.last.body, shape)
        messages = talk.messages


@pytest.mark.parametrize(
    ("name", "model"), [*((name, model) for name, (model, _) in FORMATS.items()), ("anthropic", "claude-haiku-4-5")]
)
def test_each_effort(connect, server, name, model):
    talk = connect(name, model)
    for effort in talk.provider.describe(model).efforts:
        talk.ask(effort=effort)
        assert fits(server.last.body, FORMATS[name][1]), effort


@pytest.mark.parametrize("sealed", ["sealed", None])
def test_a_reply_with_a_phase(connect, server, sealed):
    items = reasoning_item(sealed=sealed), message_item("So.", phase="commentary"), call_item("a", "read", "{}")
    server.script = [stream(*response_events(*items))]
    talk = connect("responses")
    talk.ask()
    talk.ask(None)
    assert fits(server.last.body, ResponseCreateParamsStreaming)


def test_the_judge_refuses_what_is_wrong(connect, server):
    connect("responses").ask()
    body = server.last.body
    lax_tool = {name: value for name, value in body["tools"][0].items() if name != "strict"}
    for wrong in ({"max_tokens": 1}, {"tools": [lax_tool]}, {"input": [{"role": "tool", "content": ""}]}):
        assert not fits(body | wrong, ResponseCreateParamsStreaming)


def assert_valid(events, shape):
    adapter = TypeAdapter(shape)
    assert [adapter.validate_python(event.to_dict()) for event in events]


def test_openai_reads_our_chat_stream(server):
    server.fallback = WHOLE
    with openai.OpenAI(api_key=KEY, base_url=server.url) as client:
        assert_valid(client.chat.completions.create(model="m", messages=HELLO, stream=True), ChatCompletionChunk)
        with client.chat.completions.stream(model="m", messages=HELLO) as events:
            message = events.get_final_completion().choices[0].message
    assert message.content == "Look."
    assert [call.function.arguments for call in message.tool_calls] == [call.arguments for call in CALLS]


def test_openai_reads_our_responses_stream(server):
    server.fallback = WHOLE
    with openai.OpenAI(api_key=KEY, base_url=server.url) as client:
        assert_valid(client.responses.create(model="m", input=HELLO, stream=True), ResponseStreamEvent)
        with client.responses.stream(model="m", input=HELLO) as events:
            response = events.get_final_response()
    assert [item.type for item in response.output] == ["reasoning", "message", "function_call", "function_call"]
    assert (response.output_text, response.usage.input_tokens_details.cached_tokens) == ("Look.", 60)


def test_anthropic_reads_our_messages_stream(server):
    server.fallback = WHOLE
    with anthropic.Anthropic(api_key=KEY, base_url=server.url) as client:
        request = {"model": "m", "max_tokens": 9, "messages": HELLO}
        assert_valid(client.messages.create(**request, stream=True), RawMessageStreamEvent)
        with client.messages.stream(**request) as events:
            message = events.get_final_message()
    thinking, text, *calls = message.content
    assert (thinking.signature, text.text, [call.input for call in calls]) == ("signed", "Look.", [{"n": 1}, {"n": 2}])

"""What holds for every provider."""

import itertools
import json
import re
import threading
from dataclasses import replace

import anyio
import pytest

from dsh_acp.seams.llm import Delta, Reply, Usage
from dsh_acp.session.messages import Image, ToolCall
from support.model_server import Raw, chunk, event, stream

PICTURE = (Image("image/png", "cGljdHVyZQ=="),)
VENDORS = ["deepseek", "openai", "anthropic", "responses"]


def reads(*ids, **more):
    return Reply(calls=tuple(ToolCall(each, "read", '{"file_path": "é.txt"}') for each in ids), **more)


def unmarked(request):
    return json.loads(request.raw.replace(b',"cache_control":{"type":"ephemeral"}', b""))


def history(body):
    return body.get("messages") or body["input"]


def ids_in(request):
    """Those of the calls, and those that the results name."""
    text = request.raw.decode()
    if "input" in request.body:
        kinds = ("function_call", "function_call_output")
        return tuple([item["call_id"] for item in history(request.body) if item.get("type") == kind] for kind in kinds)
    return re.findall(r'"id":"(.*?)"', text), re.findall(r'"tool_(?:call|use)_id":"(.*?)"', text)


def test_a_whole_reply(talk, server):
    server.script = [reads("a", "b", text="Lóok 你好", reasoning="Think.", usage=Usage(100, 7, 60, 30))]
    reply = talk.ask()
    assert (reply.text, reply.reasoning, reply.finish) == ("Lóok 你好", "Think.", "stop")
    assert reply.usage == Usage(100, 7, 60, 30)
    assert [(call.name, call.arguments) for call in reply.calls] == [("read", '{"file_path": "é.txt"}')] * 2
    assert "".join(delta.text for delta in talk.deltas) == "Think.Lóok 你好"


@pytest.mark.parametrize("finish", ["length", "refusal"])
def test_a_reply_that_was_cut_short_says_so(talk, server, finish):
    server.script = [reads("a", finish=finish)]
    assert talk.ask().finish == finish


def test_each_request_extends_the_last_on_one_connection(talk, server):
    server.script = [reads("a", "b", reasoning="Hm."), reads("c"), Reply("So.")]
    for text in ("One.", None, "Meanwhile.", "Two."):
        talk.ask(text, result=("Seen.", PICTURE))
    for before, after in itertools.pairwise(map(unmarked, server.requests)):
        del history(after)[len(history(before)) :]
        assert after == before
    assert len({request.port for request in server.requests}) == 1


def test_a_message_is_encoded_once(talk):
    talk.ask()
    first = talk.messages[0].encoded
    talk.ask()
    assert first and talk.messages[0].encoded is first


def test_a_long_history_is_sent_as_if_nothing_had_been_cached(talk, server):
    server.script = [reads(f"a{step}", f"b{step}", reasoning="Hm.") for step in range(80)] + [reads("a0")]
    replies = [talk.ask(None if step % 7 else "Go on.") for step in range(81)]
    assert "id" not in (replies[-1].calls[0].native or {})
    talk.messages[5] = replace(talk.messages[5], text="Edited.")
    before = list(talk.messages)
    talk.ask(None)
    talk.messages[:] = map(replace, before)
    talk.ask(None)
    assert server.requests[-1].raw == server.requests[-2].raw
    assert b"Edited." in server.last.raw
    assert len(ids_in(server.last)[1]) == 161


def test_the_servers_ids_go_back_unless_it_repeats_them(talk, server):
    server.script = [reads("same", "same"), reads("same", "other")]
    replies = [talk.ask() for _ in range(3)]
    ours = [call.id for reply in replies for call in reply.calls]
    assert ids_in(server.last) == (["same", ours[1], ours[2], "other"],) * 2
    assert len(set(ours)) == 4 and all(re.fullmatch(r"\w+", each) for each in ours)


@pytest.mark.parametrize(("first", "second"), list(itertools.permutations(VENDORS, 2)))
def test_a_history_suits_any_other_provider(connect, server, first, second):
    writer = connect(first)
    odd = (ToolCall("functions.read:0", "functions.read", '{"n": NaN}'), ToolCall("x", "", ""))
    server.script = [Reply("\n", "Hm.", odd)]
    reply = writer.ask(" ", result=("", ()))
    writer.ask(None)
    connect(second, "another", writer.messages).ask()
    assert ids_in(server.last) == ([call.id for call in reply.calls],) * 2
    sent = server.last.raw.decode()
    assert re.findall(r'"name":"(.*?)"', sent) == ["read", "functions_read", "unnamed"]
    assert not re.search(r'NaN|signature|sealed|"text":"(\\n| )*"', sent)
    assert sent.count('"reasoning_content"') == (2 if second == "deepseek" else 0)


def test_a_blank_reply_in_the_history_is_not_sent_blank(talk, server):
    talk.add("user", "Hi.")
    talk.add("assistant", " ")
    talk.ask()
    assert "(empty)" in str(history(server.last.body)[-2])


def test_images_reach_the_model(talk, server):
    server.script = [reads("a")]
    talk.ask("", PICTURE, result=("", PICTURE))
    talk.ask(None)
    assert server.last.raw.count(PICTURE[0].data.encode()) == 2
    assert b'"text":""' not in server.last.raw


@pytest.mark.parametrize("vendor", VENDORS)
def test_a_model_without_vision_gets_a_note(connect, server, vendor):
    talk = connect(vendor, models=[{"id": "model", "images": False}])
    server.script = [reads("a")]
    talk.ask("What is it?", PICTURE, result=("", PICTURE))
    talk.ask(None)
    assert server.last.raw.count(b"cannot see images") == 2 and PICTURE[0].data.encode() not in server.last.raw


def test_a_request_without_tools_or_a_system_prompt_has_neither(talk, server):
    talk.ask("lone \ud800", tools=[], system="")
    assert not {"tools", "system"} & set(server.last.body)
    assert [message["role"] for message in history(server.last.body)] == ["user"]
    assert b"lone ?" in server.last.raw


def test_pieces_of_one_read_are_merged_and_none_waits_for_the_next(connect, server):
    talk, shown = connect("openai"), threading.Event()
    burst = [event(each) for each in (chunk(reasoning="r"), chunk(content="a"), chunk(content="b"))]
    server.script = [stream(burst, shown, chunk("stop", content="c"))]
    talk.on_delta = lambda delta: (talk.deltas.append(delta), shown.set())
    talk.ask()
    assert talk.deltas == [Delta("reasoning", "r"), Delta("text", "ab"), Delta("text", "c")]


def test_a_cancel_ends_a_stream_and_the_next_request_works(connect, server):
    talk, never = connect("openai"), threading.Event()
    server.script = [stream(chunk(content="Half"), never)]
    talk.add("user", "Hi.")

    async def cancel_at_the_first_piece():
        with anyio.CancelScope() as scope:
            await talk.provider.complete(talk.request(), lambda delta: scope.cancel())
        return scope.cancelled_caught

    assert talk.portal.call(cancel_at_the_first_piece)
    assert talk.ask().text == "Done."
    never.set()


def test_a_finished_stream_that_stays_open_is_not_waited_for(connect, server):
    never, waited = threading.Event(), []

    def pieces():
        yield event(chunk("stop", content="All.")) + b"data: [DONE]\n\n"
        waited.append(never.wait(30))

    server.script = [Raw(pieces())]
    assert (connect("openai").ask().text, waited) == ("All.", [])
    never.set()

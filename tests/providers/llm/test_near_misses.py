"""Servers that are nearly OpenAI's, and the words in which they refuse."""

import itertools

import pytest

from dsh_acp.seams.llm import Reply
from dsh_acp.session.messages import Image, ToolCall
from dsh_providers.llm.refusal import Refusal
from dsh_providers.llm.thoughts import Thoughts
from support.model_server import chunk, failure, stream

PICTURE = Image("image/png", "AAAA")


@pytest.mark.parametrize("size", [1, 2, 3, 7, 1000])
@pytest.mark.parametrize(
    ("content", "thought", "answer"),
    [
        ("\n<think>Six < 7.</think>\n\nSeven.", "Six < 7.", "Seven."),
        ("<thought>Hm.</thought>Use `</thought>`.", "Hm.", "Use `</thought>`."),
        ("[THINK]Hm.[/THINK]Seven.", "Hm.", "Seven."),
        ("◁think▷Hm.◁/think▷Seven.", "Hm.", "Seven."),
        ("<think>Cut off </thi", "Cut off </thi", ""),
        ("Hm.\n</think>\n\nSeven.", "Hm.\n", "Seven."),
        ("Hm.</think>\nSeven.", "Hm.", "Seven."),
        ("</think>Seven.", "", "Seven."),
        *(
            (text, "", text)
            for text in ["<th", "<div>a</div>", "A </think> ends it <", "So: <think>a</think>\nb", "```\n</think>\n```"]
        ),
    ],
)
def test_thoughts_in_the_text_however_it_is_cut(content, thought, answer, size):
    thoughts = Thoughts()
    deltas = [delta for at in range(0, len(content), size) for delta in thoughts.feed(content[at : at + size])]
    said = {"text": "", "reasoning": ""}
    for kind, text in [*deltas, thoughts.end()]:
        said = dict.fromkeys(said, "") if kind == "restart" else said | {kind: said[kind] + text}
    assert said == {"reasoning": thought, "text": answer}


@pytest.mark.parametrize(
    "contents",
    [
        ["<th", "ink>Hm.</think>", "Seven."],
        ["Hm.", "</think>\n", "Seven."],
        [
            [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}],
            [{"type": "text", "text": "Sev"}],
            "en.",
        ],
        [[{"type": "reasoning", "summary": [{"text": "Hm."}]}, {"type": "reference"}, {"text": "Seven."}]],
    ],
)
def test_the_thought_is_no_part_of_the_answer(connect, server, contents):
    server.script = [stream(*(chunk(content=each) for each in contents), chunk("stop"))]
    assert connect("openai").ask()[:2] == ("Seven.", "Hm.")


def mistrals_template(request):
    messages = request.body["messages"]
    if messages[0]["role"] == "system":
        return failure(500, "System role not supported")
    if ("tool", "user") in itertools.pairwise(each["role"] for each in messages):
        return failure(400, "Unexpected role 'user' after role 'tool'")
    counted = [each["role"] for each in messages if each["role"] != "tool" and "tool_calls" not in each]
    if counted != ["user", "assistant"] * (len(counted) // 2) + ["user"]:
        return failure(500, "Conversation roles must alternate user/assistant/user/assistant/...")
    return Reply(calls=(ToolCall("", "read", "{}"),))


def test_a_strict_template_gets_all_of_the_conversation_and_is_learnt_once(connect, server):
    server.fallback = mistrals_template
    talk = connect("openai")
    talk.add("user", "A briefing.")
    talk.ask("First.", images=(PICTURE,), result=("A result.", (PICTURE,)))
    learnt = len(server.requests)
    talk.ask("After a cancel.")
    talk.ask(None)
    assert len(server.requests) == learnt + 2
    assert all(text in server.last.raw for text in (b"Be brief.", b"A briefing.", b"First.", b"After a cancel."))
    assert server.last.raw.count(b"base64,AAAA") == 2


def test_an_output_limit_that_is_too_large_is_left_to_the_server(connect, server):
    server.script = [failure(400, "`max_tokens` must be less than or equal to `8192`")]
    connect("openai").ask(max_tokens=32_000)
    assert not {"max_tokens", "max_completion_tokens"} & server.last.body.keys()


@pytest.mark.parametrize(
    ("status", "words", "kind"),
    [
        (400, "prompt token count of 140000 exceeds the limit of 128000", "overflow"),
        (400, "tokens in request more than max tokens allowed", "overflow"),
        (400, "However, the model's context length is only 131072 tokens", "overflow"),
        (400, "Please reduce the length of the messages or completion.", "overflow"),
        (400, "invalid params, context window exceeds limit", "overflow"),
        (400, "Input length 9000 exceeds the maximum allowed input length of 8192 tokens", "overflow"),
        (500, "Trying to keep the first 9000 tokens when context the overflows. Context size exceeded", "overflow"),
        (400, "The conversation is too long", "overflow"),
        (429, "Too many tokens, please wait before trying again.", "transient"),
        (400, "Rate limit: input tokens exceed 30000 per minute", "fatal"),
        (400, "max_tokens: 99999 > 64000, which exceeds the output token limit", "fatal"),
        (400, "image dimensions exceed max allowed size for many-image requests: 2000 pixels", "unfit_image"),
        (400, "image exceeds 5 MB maximum", "unfit_image"),
        (400, "Could not process image", "unfit_image"),
        (400, "Image does not match the provided media type image/png", "unfit_image"),
        (400, "At most 4 image(s) may be provided in one request.", "unfit_image"),
        (400, "At most 0 image(s) may be provided in one request.", "images"),
        (400, "unknown variant `image_url`, expected `text`", "images"),
    ],
)
def test_what_a_refusal_means(status, words, kind):
    assert Refusal({"error": {"message": words}}, status).kind("model", 0.1) == kind


@pytest.mark.parametrize(
    ("body", "seconds"),
    [
        ("Please retry in 4.5s.", 4.5),
        ("Please try again in 1m2.5s. Visit", 62.5),
        ("Please try again in 20ms.", 0.02),
        ("Try again in 35 seconds.", 35),
        ("Please retry after 2 minutes", 120),
        ("Your quota will reset after 1h 30m.", 5400),
        ({"error": {"message": "No.", "details": [{"retryDelay": "37s"}]}}, 37),
        ("Try again in 5 separate requests", None),
    ],
)
def test_a_wait_named_in_the_body(body, seconds):
    assert Refusal(body, 429).retry_after == seconds

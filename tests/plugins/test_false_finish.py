import pytest

from dsh_acp.errors import DshError
from dsh_acp.seams.llm import Reply
from dsh_acp.testing import call, say

BAR = "\N{FULLWIDTH VERTICAL LINE}"
HERMES = '<tool_call>\n{"name": "write", "arguments": {"file_path": "a.txt", "content": "x"}}\n</tool_call>'
FALSE_FINISHES = [
    "",
    " \n",
    f"I will write it.\n{HERMES}",
    "<function=write>\n<parameter=file_path>\na.txt\n</parameter>",
    "<tool_call>write<arg_key>file_path</arg_key>",
    'count\n<invoke name="write">\n<parameter name="file_path">a.txt</parameter>',
    f'<{BAR}DSML{BAR}invoke name="write">\n<{BAR}DSML{BAR}parameter name="file_path">',
    f"<{BAR}tool▁calls▁begin{BAR}><{BAR}tool▁call▁begin{BAR}>write",
    "<|tool_calls_section_begin|><|tool_call_begin|>functions.write:0<|tool_call_argument_begin|>{}",
    "[TOOL_CALLS]write[ARGS]{}",
    '<|python_tag|>{"name": "write"}',
    "<|channel|>commentary to=functions.write <|constrain|>json<|message|>{}",
    '```json\n{"name": "write", "arguments": {}}\n```',
    '[write(file_path="a.txt")]',
]
ANSWERS = [
    f"Qwen writes this:\n```\n{HERMES}\n```",
    "The tag <tool_call> opens a call, and `<tool_call>{}` is an empty one.",
    '{"name": "Ada", "parameters": {}}',
]


def test_the_model_is_asked_again_and_nothing_runs(dsh):
    chat = dsh.start()
    for text in FALSE_FINISHES:
        turn = chat.play(Reply(text, "Hm."), say("An answer."))
        assert turn.text.endswith("An answer.") and not turn.results, text
    assert len(dsh.notices) == len(FALSE_FINISHES)


def test_markup_that_is_quoted_is_an_answer(dsh):
    chat = dsh.start()
    assert [chat.play(say(text)).text for text in ANSWERS] == ANSWERS


@pytest.mark.parametrize(("text", "cause"), [("", "sent an empty reply"), (HERMES, "wrote a tool call as text")])
def test_the_third_in_a_row_fails_the_turn_and_the_session_goes_on(dsh, text, cause):
    chat = dsh.start()
    assert chat.play(say(text), say(text), call("glob", pattern="*"), say(text)).text.endswith("Done.")
    with pytest.raises(DshError, match=cause):
        chat.play(*[say(text)] * 3)
    assert chat.play().text == "Done."

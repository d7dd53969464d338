"""What was said outlasts a kill, a close and a limit, and nothing runs again by itself."""

import threading

import anyio
import pytest

from dsh_acp import PRE_STEP, REQUEST, AnswerItem, DshError, Input, LlmError, PromptItem, plugin
from dsh_acp.testing import call, say
from support.commands import eventually
from support.model_server import chunk, stream

BACKGROUND = call("subagent", description="A part", prompt="child-task", run_in_background=True)


def seen(request):
    return [message.text for message in request.messages if message.role == "user" and not message.topic]


@pytest.mark.parametrize("kill", [True, False])
def test_the_reply_so_far_and_the_queued_prompts_outlast_the_process(desk, kill):
    hold = threading.Event()
    desk.server.script = [stream(chunk(content="first-words"), hold)]
    editor = desk.open()
    for text in ("first", "typed-meanwhile", "/compact"):
        editor.start_prompt(text)
        eventually(editor.text)

    def is_stored():
        stored = desk.run("sessions", "export", editor.session, "--format", "jsonl").stdout
        return "first-words" in stored and "/compact" in stored

    eventually(is_stored)
    editor.close(kill=kill)
    hold.set()
    editor = desk.connect().open("session/load", sessionId=editor.session)
    assert editor.text("user_message_chunk") == "firsttyped-meanwhile/compact"
    assert editor.text().count("first-words") == 1
    assert len(desk.server.requests) == 1
    assert editor.prompt("next") == "end_turn"
    messages = [(each["role"], each["content"]) for each in desk.server.last.body["messages"]]
    assert ("assistant", "first-words") in messages
    assert [content for _, content in messages[-2:]] == ["typed-meanwhile", "next"]
    assert len(desk.server.requests) == 2


def test_a_late_answer_is_in_the_thread_and_reaches_the_model_after_a_restart(dsh):
    release = dsh.run(anyio.Event)

    async def model(request):
        if "child-task" not in seen(request):
            return say("Done.")
        await release.wait()
        return say("late-answer")

    dsh.model.fallback = model
    chat = dsh.start()
    chat.play(BACKGROUND)
    dsh.run(release.set)
    eventually(lambda: chat.agent.inbox.pending and chat.agent.stored == len(chat.agent.session.events))
    dsh.stop()
    chat = dsh.start(session=chat.id)
    assert ["late-answer" in item.text for item in chat.thread.items if isinstance(item, AnswerItem)] == [True]
    chat.play()
    chat.play()
    assert sum("late-answer" in text for text in seen(dsh.model.requests[-1])) == 1


def test_finished_background_subagents_make_room(dsh):
    dsh.patch("- {id: subagent, config: {maxAgents: 2}}")
    chat = dsh.start()
    for number in range(1, 5):
        assert chat.play(BACKGROUND).results[0].startswith("Started")
        eventually(lambda n=number: dsh.run(lambda: sum(isinstance(i, AnswerItem) for i in chat.thread.items)) == n)
    assert len(dsh.host.live) <= 3


def test_a_prompt_that_the_last_step_claimed_goes_with_the_next_turn(dsh):
    dsh.patch("- {id: agent-loop, config: {maxSteps: 1}}")
    chat = dsh.start()

    def interject(request):
        chat.agent.submit(Input.of("also-this"))
        return say("Half.")

    assert chat.prompt("first", interject).stop_reason == "max_turn_requests"
    chat = dsh.start(session=chat.id)
    chat.prompt("/status")
    chat.prompt("next")
    assert seen(dsh.model.requests[-1]) == ["first", "also-this", "next"]


def test_a_rewritten_prompt_is_shown_once_and_a_refused_one_is_not_sent_later(dsh):
    async def censor(step, next):
        if any("forbidden" in each.text for each in step.inputs):
            return None
        return await next(step._replace(inputs=[Input.of(each.text.upper()) for each in step.inputs]))

    chat = dsh.start(plugin()(lambda ctx: ctx.on(PRE_STEP, censor)))
    chat.prompt("forbidden")
    chat.prompt("fine")
    prompts = [(item.content[0]["text"], item.state) for item in chat.thread.items if isinstance(item, PromptItem)]
    assert prompts == [("forbidden", "dropped"), ("FINE", "sent")]
    assert seen(dsh.model.requests[-1]) == ["FINE"]


@pytest.mark.parametrize("ending", ["cancel", "error"])
def test_a_message_on_trial_comes_back_with_its_image(dsh, ending):
    chat = dsh.start()
    refusal = LlmError("Bad request.", status=400)

    async def cancel(request):
        chat.agent.cancel()
        await anyio.sleep_forever()

    with pytest.raises(DshError):
        chat.prompt(
            [{"type": "text", "text": "mine"}, {"type": "image", "mimeType": "image/png", "data": "AA=="}], refusal
        )
    try:
        chat.play(refusal, cancel if ending == "cancel" else LlmError("Down."))
    except DshError:
        assert ending == "error"
    assert "mine" not in seen(dsh.model.requests[-1])
    chat.play()
    assert [len(message.images) for message in dsh.model.requests[-1].messages if message.text == "mine"] == [1]


def test_compaction_goes_by_the_model_of_the_header(dsh):
    async def switch(header, next):
        return (await next(header))._replace(model="scripted/small")

    usual = dsh.model.describe
    dsh.model.describe = lambda model: usual(model)._replace(context_window=8000 if model == "small" else 10**6)
    chat = dsh.start(plugin()(lambda ctx: ctx.on(REQUEST, switch, order=-100)))
    turns = [chat.prompt("word " * 1500) for _ in range(4)]
    assert {summary["model"] for turn in turns for summary in turn.data("history/replace")} == {"scripted/small"}

"""Cancels one busy turn at each of its awaits, and checks the log, the files and the next turn."""

import itertools
import types

import anyio

from dsh_acp import EXECUTE, POST_EXECUTE, PRE_EXECUTE, PRE_STEP, REQUEST, STREAM, CallItem, PromptItem, plugin
from dsh_acp.agent.events import STEP
from dsh_acp.session.structure import IDLE, Structure
from dsh_acp.testing import call, say, together

BEFORE = "alpha\nomega\n"
MOVES = [
    together(say("Looking."), call("read", file_path="a.txt"), call("read", file_path="a.txt", limit=1)),
    call("edit", file_path="a.txt", old_string="alpha", new_string="beta"),
    call("subagent", description="Write", prompt="Write b.txt."),
    call("write", file_path="b.txt", content="b\n"),
    say("Written."),
]


class Saboteur:
    """Counts the times that a step of any agent is suspended, and cancels at one of them."""

    def __init__(self):
        self.target = None
        self.count = 0

    def plugin(self):
        async def pause(payload, next):
            await anyio.lowlevel.checkpoint()
            result = await next(payload)
            await anyio.lowlevel.checkpoint()
            return result

        async def count(step, next):
            return await self.counted(next(step), step.agent.root)

        @plugin()
        def apply(ctx):
            ctx.on(STEP, count)
            for event in (PRE_STEP, REQUEST, STREAM, PRE_EXECUTE, EXECUTE, POST_EXECUTE):
                ctx.on(event, pause)

        return apply

    @types.coroutine
    def counted(self, coroutine, agent):
        resume, value = coroutine.send, None
        while True:
            try:
                waiting_for = resume(value)
            except StopIteration as done:
                return done.value
            self.count += 1
            if self.count == self.target:
                agent.cancel()
            try:
                resume, value = coroutine.send, (yield waiting_for)
            except BaseException as error:
                resume, value = coroutine.throw, error


def test_a_turn_can_be_cancelled_at_each_await(dsh):
    saboteur = Saboteur()
    dsh.start(saboteur.plugin())
    outcomes = set()
    for target in itertools.count(1):
        first = dsh.file("a.txt", BEFORE)
        second = dsh.workspace / "b.txt"
        second.unlink(missing_ok=True)
        chat = dsh.start()
        saboteur.count, saboteur.target = 0, target
        turn = chat.prompt("the-prompt", *MOVES)
        saboteur.target = None
        if saboteur.count < target:
            break

        assert turn.stop_reason == "cancelled", target
        assert chat.agent.session.fold(Structure).depth == IDLE
        assert chat.agent.stored == len(chat.agent.session.events)
        assert [each for each in dsh.host.live.values() if each.agent.parent] == []
        assert chat.thread.items[0].content[0]["text"] == "the-prompt"
        assert not any(isinstance(item, PromptItem) and item.state == "queued" for item in chat.thread.items)

        calls = {item.name: item for item in chat.thread.items if isinstance(item, CallItem)}
        assert all(each.finished for each in calls.values())
        assert first.read_text() in (BEFORE, "beta\nomega\n")
        assert {path.name for path in dsh.workspace.iterdir()} <= {"a.txt", "b.txt"}
        for name, done in (("edit", first.read_text() != BEFORE), ("write", second.exists())):
            result = calls[name].result if name in calls else "TOOL_NOT_STARTED"
            said_done = not result.startswith(("TOOL_NOT_STARTED", "TOOL_OUTCOME_UNKNOWN"))
            assert said_done == done, (target, result)
            outcomes.add(result.split()[0])

        assert chat.play().text == "Done."
        chat.prompt("/undo")
        assert (first.read_text(), second.exists()) == (BEFORE, False), target
        dsh.run(chat.attachment.detach)
    assert target > 50
    assert outcomes >= {"TOOL_NOT_STARTED:", "TOOL_INTERRUPTED:", "This", "Changed"}

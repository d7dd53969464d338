"""What a face is shown live is what it is shown when the session is loaded."""

import tempfile
from contextlib import suppress
from pathlib import Path

import anyio
from hypothesis import given, settings
from hypothesis import strategies as st

from dsh_acp import (
    MODELS,
    STREAM,
    CallItem,
    Client,
    Delta,
    DshError,
    EndItem,
    Input,
    LlmError,
    PromptItem,
    Reply,
    ReplyItem,
    Setup,
    Snapshot,
    plugin,
)
from dsh_acp.host.feed import MAX_QUEUED
from dsh_acp.testing import Harness, call, say, together
from support.commands import eventually

MOVES = "text think write read miss plan broken both subagent fork background queue withdraw retry error cancel length"
PROMPTS = ["Go.", "/status", "/compact", "/undo"]


class Player:
    """Makes the moves that it is given, whichever agent asks, and streams half a reply before each failure."""

    def __init__(self, dsh):
        self.dsh = dsh
        self.moves = []
        self.count = 0
        self.plugin = plugin(inject=[MODELS])(lambda ctx: ctx.on(STREAM, self.stream, order=500))

    async def stream(self, generation, next):
        self.count += 1
        move = self.moves.pop(0) if self.moves and generation.purpose == "step" else "text"
        root = generation.agent.root
        if move in ("retry", "error", "cancel", "queue", "withdraw"):
            generation.on_delta(Delta("text", f"half {self.count}"))
        if move in ("queue", "withdraw"):
            ticket = root.submit(Input.of(f"queued {self.count}"))
            generation.agent.draft.save()
            if move == "withdraw":
                root.withdraw(ticket.input.queued)
        if move == "cancel":
            root.submit(Input.of("too late"))
            root.cancel()
            await anyio.sleep_forever()
        if move in ("retry", "error"):
            raise LlmError(f"failure {self.count}", "transient" if move == "retry" else "fatal")
        self.dsh.model.script = [self.reply(move)]
        return await next(generation)

    def reply(self, move):
        write = call("write", file_path=f"{self.count}.txt", content="text\n")
        task = {"description": "A part", "prompt": "Do a part."}
        return {
            "think": Reply("Hm.", "Let me see."),
            "write": together(say("Writing."), write),
            "read": call("read", file_path="a.txt"),
            "miss": call("read", file_path="absent"),
            "plan": call("todo_write", todos=[{"content": "Do it", "status": "pending"}]),
            "broken": call("todo_write", todos=3),
            "both": together(call("subagent", **task), call("subagent", **task), write),
            "subagent": call("subagent", **task),
            "fork": call("subagent_fork", **task),
            "background": call("subagent", **task, run_in_background=True),
            "length": write._replace(text="Cut", finish="length"),
        }.get(move, say(f"answer {self.count}"))


def as_anyone_sees(thread):
    return [item._replace(mine=False) if isinstance(item, PromptItem) else item for item in thread.items]


def until_quiet(dsh):
    async def quiet():
        for _ in range(3):  # a subagent in the background may be about to start
            await anyio.wait_all_tasks_blocked()
            for live in list(dsh.host.live.values()):
                await live.agent.until_idle()

    dsh.run(quiet)


turn = st.tuples(
    st.sampled_from(PROMPTS[:1] * 4 + PROMPTS),
    st.lists(st.sampled_from(MOVES.split()), max_size=5),
    st.sampled_from(["once", "rejected", "cancelled"]),
)


@settings(max_examples=60)
@given(st.lists(turn, min_size=1, max_size=4))
def test_a_loaded_thread_equals_the_live_one(turns):
    with tempfile.TemporaryDirectory() as root, Harness(Path(root)) as dsh:
        dsh.patch("- {id: llm-retry, config: {initialDelayMs: 0}}")
        dsh.file("a.txt", "alpha\n")
        player = Player(dsh)
        live = dsh.start(player.plugin)
        for prompt, moves, dsh.user.decision in turns:
            player.moves = list(moves)
            with suppress(DshError):
                live.prompt(prompt)
            until_quiet(dsh)
        dsh.stop()
        loaded = dsh.start(session=live.id)
        assert as_anyone_sees(loaded.thread) == as_anyone_sees(live.thread)
        assert sum(isinstance(item, EndItem) and item.session == live.id for item in live.thread.items) >= len(turns)


def test_a_thread_has_the_subagents_work_the_error_and_each_ending(dsh):
    player = Player(dsh)
    live = dsh.start(player.plugin, mode="workspace-write")
    for player.moves in (["subagent", "write"], ["error"], ["cancel"]):
        with suppress(DshError):
            live.prompt("Go.")
    items = dsh.start(session=live.id).thread.items
    calls = [(item.name, item.session == live.id) for item in items if isinstance(item, CallItem)]
    endings = [
        (item.stop_reason, item.error) for item in items if isinstance(item, EndItem) and item.session == live.id
    ]
    assert calls == [("subagent", True), ("write", False)]
    assert endings == [("end_turn", ""), ("error", "failure 5"), ("cancelled", "")]
    assert [item.text for item in items if isinstance(item, ReplyItem)][-2:] == ["half 5", "half 6"]
    assert [item.state for item in items if isinstance(item, PromptItem)][-2:] == ["sent", "dropped"]


def test_a_client_that_falls_behind_slows_nobody_and_gets_a_new_snapshot(dsh):
    chat = dsh.start()
    awake = dsh.run(anyio.Event)
    snapshots = []

    async def show(update):
        if isinstance(update, Snapshot):
            snapshots.append(update)
        else:
            await awake.wait()

    async def chatter(generation, next):
        for number in range(MAX_QUEUED + 10):
            generation.on_delta(Delta("text" if number % 2 else "reasoning", "x"))
            await anyio.lowlevel.checkpoint()
        return await next(generation)

    slow = dsh.attach(Setup(str(dsh.workspace)), Client("slow", show), session=chat.id)
    dsh.run(lambda: chat.agent.ctx.on(STREAM, chatter))
    assert chat.play().text == "Done."
    dsh.run(awake.set)
    eventually(lambda: dsh.run(lambda: as_anyone_sees(slow.thread) == as_anyone_sees(chat.thread)))
    assert len(snapshots) == 2

"""What is closed refuses work, and one session's trouble stays in it."""

import anyio
import pytest

from dsh_acp import OPENED, Input, SessionClosed, Setup, StoreError, plugin
from support.commands import eventually


class Failing:
    def __init__(self, error):
        self.error = error
        self.closed = False

    async def append(self, events):
        raise self.error

    async def close(self):
        self.closed = True


def test_a_closed_agent_refuses_work_and_the_log_stays_whole(dsh):
    old = dsh.start()
    old.play()
    new = dsh.start(session=old.id)
    new.prompt("newer")
    agent = old.agent
    for work in (
        lambda: agent.submit(Input.of("late")),
        lambda: agent.tell("late", "timer"),
        lambda: agent.session.append("x"),
    ):
        with pytest.raises(SessionClosed):
            dsh.run(work)
    assert dsh.run(lambda: dsh.host.store.read(new.id)).events == new.agent.session.events


def test_a_writer_that_raises_anything_fails_only_its_own_turn(dsh):
    healthy = dsh.start()
    broken = dsh.attach(Setup(str(dsh.workspace), writer=Failing(OSError("no disk"))))
    with pytest.raises(StoreError, match="OSError: no disk"):
        broken.play()
    assert healthy.play().text == "Done."


def test_every_session_is_closed_although_one_cannot_be_written(dsh):
    writers = [Failing(StoreError("full")) for _ in range(2)]
    for writer in writers:
        with pytest.raises(StoreError):
            dsh.attach(Setup(str(dsh.workspace), writer=writer)).play()
    with pytest.raises(StoreError, match="full"):
        dsh.run(dsh.host.close_all)
    assert ([writer.closed for writer in writers], dsh.host.live) == ([True, True], {})


def test_a_task_that_fails_in_one_session_stays_there_and_the_user_is_told(dsh):
    opened = []

    async def crash():
        raise KeyError("bug")

    @plugin()
    def apply(ctx):
        async def watch(agent):
            opened.append(agent.id)
            ctx.within(agent.scope).spawn("watch", crash if len(opened) == 1 else anyio.sleep_forever)

        ctx.on(OPENED, watch)

    first = dsh.start(apply)
    eventually(lambda: dsh.notices)
    second = dsh.start()
    assert opened == [first.id, second.id]
    assert len(dsh.notices) == 1
    assert "'watch'" in dsh.notices[0] and "KeyError" in dsh.notices[0]


def test_each_user_is_told_when_a_plugin_goes_down(dsh):
    async def crash():
        raise KeyError("bug")

    chats = [dsh.start(), dsh.start()]
    dsh.run(lambda: dsh.ctx.mount(plugin()(lambda ctx: ctx.spawn("poll", crash)), label="poller"))
    eventually(lambda: len(dsh.notices) == len(chats))
    assert "poller" in dsh.notices[0] and "is off" in dsh.notices[0]
    assert chats[0].play().text == "Done."

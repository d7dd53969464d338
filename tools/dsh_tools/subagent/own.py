"""A subagent in this process, with its own log and scope."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

from dsh_acp.agent.agent import Agent
from dsh_acp.agent.inbox import Input
from dsh_acp.agent.tools import Call
from dsh_acp.host.sessions import AGENTS, Setup
from dsh_acp.session.folds import last_answer, usage_since
from dsh_acp.session.log import Session

from .team import with_stop_reason

ROLE = (
    "You are now a subagent. Do only the task that follows. Whoever gave it sees just your last message, "
    "so put all that you found or did in it."
)


class OwnChild:
    def __init__(self, agent: Agent, parent: Agent) -> None:
        self._agent, self._parent = agent, parent

    async def ask(self, prompt: str) -> str:
        agent, first = self._agent, len(self._agent.session.events)
        ticket = agent.submit(Input.of(prompt, "parent"))
        try:
            outcome = await ticket.wait()
        except anyio.get_cancelled_exc_class():
            agent.cancel()
            with anyio.CancelScope(shield=True):  # its calls end before the parent's does
                await ticket.wait()
            raise
        finally:
            usage = usage_since(agent.session, first)
            self._parent.session.append("subagent/answer", session=agent.id, model=agent.model, usage=usage)
        return with_stop_reason(last_answer(agent.session, first), outcome.stop_reason)


@asynccontextmanager
async def own_child(call: Call, *, fork: bool) -> AsyncIterator[OwnChild]:
    parent, agents, past = call.agent, call.ctx[AGENTS], None
    if fork:  # up to the step that is making this call
        events = parent.session.events
        past = Session(parent.session.header, events[: next(e.seq for e in reversed(events) if e.type == "step/start")])
    cwd, *directories = parent.workspace.roots
    setup = Setup(cwd, directories, parent.user, parent.workspace.buffers, model=parent.model, parent=parent)
    agent = await agents.create(setup._replace(mode=parent.mode.id), past=past)
    try:
        agent.configure(effort=parent.settings.get("effort"))
        agent.tell(ROLE, "subagent")
        yield OwnChild(agent, parent)
    finally:
        await agents.close(agent.id)

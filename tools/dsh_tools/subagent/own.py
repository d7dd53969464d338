"""Runs a subagent in this process, as a session of its own."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

from dsh_acp.agent.agent import Agent
from dsh_acp.agent.tools import Call
from dsh_acp.host.attachment import Client
from dsh_acp.host.local import LocalAttachment
from dsh_acp.host.sessions import HOST
from dsh_acp.host.setup import Setup
from dsh_acp.session.events import StepStarted, SubagentAnswered
from dsh_acp.session.log import Session

from .team import with_stop_reason

ROLE = (
    "You are now a subagent. Do only the task that follows. Whoever gave it sees just your last message, "
    "so put all that you found or did in it."
)


class OwnChild:
    """Prompts a subagent, and counts what it used in its parent's log."""

    def __init__(self, attachment: LocalAttachment, parent: Agent) -> None:
        self._attachment = attachment
        self._parent = parent

    async def ask(self, prompt: str) -> str:
        result = await self._attachment.prompt(prompt)  # after a cancel too, so its calls end before the parent's does
        child = self._attachment.agent
        self._parent.session.log(SubagentAnswered(session=child.id, model=child.model, usage=result.usage))
        await anyio.lowlevel.checkpoint_if_cancelled()
        if result.error:
            raise result.error
        return with_stop_reason(result.text, result.stop_reason)


@asynccontextmanager
async def own_child(call: Call, *, fork: bool) -> AsyncIterator[OwnChild]:
    parent = call.agent

    def prepare(agent: Agent) -> None:
        agent.configure(effort=parent.settings.get("effort"))
        agent.tell(ROLE, "subagent")

    cwd, *directories = parent.workspace.roots
    setup = Setup(cwd, directories, mode=parent.mode.id, model=parent.model, started_by=call, prepare=prepare)
    past = _before_this_step(parent.session) if fork else None
    async with await call.ctx[HOST].create(setup, Client("subagent"), past=past) as attachment:
        yield OwnChild(attachment, parent)


def _before_this_step(session: Session) -> Session:
    start = next(event.seq for event in reversed(session.events) if event.type == StepStarted.type)
    return Session(session.header, session.events[:start])

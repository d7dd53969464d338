"""Lets the dsh processes of one home share a live session, with no daemon.

The process that holds a session's lock listens on a socket for it. Another process that opens the session attaches
through that socket, and so every face can join without knowing of it.
"""

from __future__ import annotations

from collections.abc import Collection
from functools import partial

from dsh_acp.agent.agent import Agent
from dsh_acp.agent.events import OPENED
from dsh_acp.home import HOME
from dsh_acp.host.attachment import Attachment
from dsh_acp.host.live import Activity
from dsh_acp.host.sessions import ACTIVITY_ELSEWHERE, HELD_ELSEWHERE, HOST, Joining
from dsh_acp.kernel import Context, plugin


@plugin(inject=[HOST, HOME])
def apply(ctx: Context) -> None:
    async def share(agent: Agent) -> None:
        await agent.until_stored()  # only then does this process hold the lock
        from .holder import serve_guests

        await serve_guests(ctx, agent)

    async def on_opened(agent: Agent) -> None:
        if agent.parent is None:
            ctx.within(agent.scope).spawn("share the session", partial(share, agent))

    async def join(joining: Joining) -> Attachment:
        from .guest import SharedAttachment

        attachment = SharedAttachment(ctx, joining)
        await attachment.connect()
        return attachment

    async def ask_others(here: Collection[str]) -> dict[str, Activity]:
        from .activity import activity_elsewhere

        return await activity_elsewhere(ctx[HOME], here)

    ctx.on(ACTIVITY_ELSEWHERE, ask_others)
    ctx.on(OPENED, on_opened)
    ctx.on(HELD_ELSEWHERE, join)

"""Nothing leaves the process, and nothing has an effect, before the log that leads to it is durable."""

from __future__ import annotations

import anyio

from dsh_acp.agent.events import EXECUTE, PRE_EXECUTE, STREAM, Generation
from dsh_acp.agent.tools import Call, Result
from dsh_acp.kernel import Context, Next, plugin
from dsh_acp.seams.llm import Reply


async def before_request(generation: Generation, next: Next[Generation, Reply]) -> Reply:
    await generation.agent.flush()
    await anyio.lowlevel.checkpoint_if_cancelled()
    return await next(generation)


async def before_effect(call: Call, next: Next[Call, Result]) -> Result:
    if not call.tool.read_only:
        await call.agent.flush()
        await anyio.lowlevel.checkpoint_if_cancelled()
    return await next(call)


async def before_check(call: Call, next: Next[Call, None]) -> None:
    """The user may take hours to answer, and the reply that they are shown must outlast a kill."""
    if not call.tool.read_only:
        await call.agent.flush()
    await next(call)


@plugin()
def apply(ctx: Context) -> None:
    ctx.on(STREAM, before_request, order=-100)
    ctx.on(PRE_EXECUTE, before_check, order=-200)
    ctx.on(EXECUTE, before_effect, order=-100)

"""Holds each call to the session's mode and rules: it refuses, asks, or lets through."""

from __future__ import annotations

from dataclasses import field

from dsh_acp.agent import order
from dsh_acp.agent.agent import Agent
from dsh_acp.agent.commands import Command, add_command
from dsh_acp.agent.events import OPENED, PRE_EXECUTE
from dsh_acp.agent.tools import Call
from dsh_acp.home import HOME
from dsh_acp.kernel import Config, Context, Next, plugin
from dsh_acp.seams.fs import FS

from .sources import Sources


class PermissionConfig(Config):
    """Lists rules, such as `git status` or `Edit(src/**)`."""

    allow: list[str] = field(default_factory=list)  # these calls do not ask
    ask: list[str] = field(default_factory=list)  # these ask in every mode
    deny: list[str] = field(default_factory=list)  # these are refused in every mode


@plugin(uses=[HOME, FS], config=PermissionConfig)
def apply(ctx: Context, config: PermissionConfig) -> None:
    sources = Sources(ctx, {"deny": config.deny, "ask": config.ask, "allow": config.allow})

    async def refuse(call: Call, next: Next[Call, None]) -> None:
        from .policy import refuse_if_forbidden

        await refuse_if_forbidden(sources, call)
        await next(call)

    async def ask(call: Call, next: Next[Call, None]) -> None:
        from .policy import ask_if_needed

        if not call.part_of:  # the user is asked about the whole patch
            await ask_if_needed(sources, call)
        await next(call)

    async def warn(agent: Agent) -> None:
        if agent.parent is None and (problems := sources.problems()):
            agent.notify("\n".join(problems), "warning")

    async def permissions(agent: Agent, argument: str) -> str:
        from .listing import show_or_remove

        return await show_or_remove(sources, agent, argument)

    ctx.on(OPENED, warn)
    ctx.on(PRE_EXECUTE, refuse, order=order.PreExecute.REFUSE)
    ctx.on(PRE_EXECUTE, ask, order=order.PreExecute.ASK)
    add_command(ctx, Command("permissions", "Show or remove permission rules", permissions, "remove RULE"))

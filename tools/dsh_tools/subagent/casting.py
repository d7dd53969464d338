"""Gives a new subagent its role. A role only takes rights away: the mode and the rules stay the main session's."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase

from dsh_acp.agent import order
from dsh_acp.agent.agent import Agent
from dsh_acp.agent.events import PRE_EXECUTE, REQUEST, STEP, Header, Step
from dsh_acp.agent.models import MODELS
from dsh_acp.agent.prompt import PROMPT, Section
from dsh_acp.agent.tool_names import CLAUDE_TOOLS, our_names
from dsh_acp.agent.tools import TOOLS, Call, Tool
from dsh_acp.errors import DshError, ToolError
from dsh_acp.kernel import Context, Next
from dsh_acp.session.events import StopReason

from .roles import Role

ALIASES = ("sonnet", "opus", "haiku", "fable")
# Whoever may use the first needs the others.
COMPANIONS = {"bash": ("job_output", "job_kill", "job_list"), "edit": ("apply_patch",), "write": ("apply_patch",)}


def cast(ctx: Context, agent: Agent, role: Role) -> None:
    ctx[PROMPT].register(Section("role", role.prompt))
    agent.configure(role=role.name, effort=role.effort or None)
    if role.max_steps:
        _limit_steps(ctx, role.max_steps)
    if "hooks" in role.ignored:
        agent.notify(f"The hooks in {role.path} do not run. Move them to .claude/settings.json.", "warning")


def limit_tools(ctx: Context, roles: Sequence[Role]) -> None:
    """Hold an agent to the tools that all of these roles have: its own, and those of the agents above it."""

    def may_use(tool: Tool | None) -> bool:
        return tool is not None and all(_has(role, tool) for role in roles)

    async def offer(header: Header, next: Next[Header, Header]) -> Header:
        tools = {tool.name: tool for tool in ctx[TOOLS].all()}
        return await next(header._replace(tools=[spec for spec in header.tools if may_use(tools.get(spec["name"]))]))

    async def check(call: Call, next: Next[Call, None]) -> None:
        if not may_use(call.tool):
            raise ToolError("PERMISSION_DENIED", f"This agent may not use {call.tool.name}. Say what is left undone.")
        await next(call)

    ctx.on(REQUEST, offer, order=order.Any.LAST)
    ctx.on(PRE_EXECUTE, check, order=order.Any.FIRST)


def model_for(parent: Agent, role: Role, default: str) -> str:
    """A bare name, such as `haiku`, never leads to another provider than the one that the user chose."""
    wanted = role.model.removesuffix("[1m]")
    if wanted.lower() in ("", "inherit"):
        return parent.model if wanted else default
    models = parent.ctx[MODELS]
    provider = models.resolve(parent.model)[0]
    family = next((alias for alias in ALIASES if alias in wanted.lower()), None)
    if "/" in wanted:
        with suppress(DshError):
            models.require_key(wanted)
            return wanted
    offered = provider.models()
    fitting = [wanted] if wanted in offered else [each for each in offered if family and family in each]
    if fitting:
        return f"{provider.name}/{fitting[0]}"
    if not family:
        parent.notify(f"The model {wanted} of {role.path} is not available, so {default} is used.", "warning")
    return default


def unknown_tools(role: Role, tools: Sequence[Tool]) -> list[str]:
    written = (each for each in (*(role.tools or ()), *role.disallowed) if not each.startswith("mcp__"))
    known = {tool.name for tool in tools}.union(*CLAUDE_TOOLS.values())
    return [each for each in written if not any(_names([each], name, all_of_a_kind=True) for name in known)]


def _has(role: Role, tool: Tool) -> bool:
    if (role.read_only and not tool.read_only) or _names(role.disallowed, tool.name, all_of_a_kind=True):
        return False
    if role.tools is None or _names(role.tools, tool.name, all_of_a_kind=False):
        return True
    if tool.name == "mcp_search":
        return any(each.startswith("mcp__") for each in role.tools)
    leaders = (leader for leader, companions in COMPANIONS.items() if tool.name in companions)
    return any(_names(role.tools, leader, all_of_a_kind=False) for leader in leaders)


def _names(written: Iterable[str], tool: str, *, all_of_a_kind: bool) -> bool:
    """Say whether a list names a tool, in our spelling or Claude Code's. `mcp__server` names all of that server's."""
    for each in written:
        name = re.sub(r"\(.*", "", each)
        name = next((theirs for theirs in CLAUDE_TOOLS if theirs.lower() == name.lower()), name)
        ours = our_names(name) if all_of_a_kind else our_names(name)[:1]
        if any(fnmatchcase(tool, pattern) or tool.startswith(f"{pattern}__") for pattern in ours):
            return True
    return False


def _limit_steps(ctx: Context, limit: int) -> None:
    taken = 0

    async def count(step: Step, next: Next[Step, Step | StopReason]) -> Step | StopReason:
        nonlocal taken
        following = await next(step)
        taken += 1
        if isinstance(following, Step) and taken < limit:
            return following
        taken = 0
        return "max_turn_requests" if isinstance(following, Step) else following

    ctx.on(STEP, count)

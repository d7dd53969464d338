"""The tools `subagent` and `subagent_fork`."""

from __future__ import annotations

from functools import partial
from typing import Annotated

from dsh_acp.agent.agent import Agent
from dsh_acp.agent.delegation import DELEGATES, Delegate
from dsh_acp.agent.events import CANCELLED
from dsh_acp.agent.prompt import BRIEFINGS, Briefing
from dsh_acp.agent.tools import TOOLS, Call, Intent, tool
from dsh_acp.errors import ToolError
from dsh_acp.home import HOME
from dsh_acp.host.sessions import HOST
from dsh_acp.kernel import Context, Registry, plugin
from dsh_acp.text.excerpts import fenced, first_line

from .own import child_in_worktree, own_child
from .team import TEAM, SubagentConfig, Team


@tool(kind="think", concurrent=True, ask="never")
async def subagent(
    call: Call,
    prompt: str,
    description: Annotated[str, "A few words"] = "",
    agent: Annotated[str | None, "Another agent, if any were listed"] = None,
    run_in_background: bool = False,
    worktree: Annotated[bool, "In a git checkout of its own"] = False,
) -> str:
    """Hand a self-contained task to a new agent with your tools, and get only its answer. It sees nothing of this \
conversation, so say all that it needs. Good for wide searches. Calls in one reply run at once."""
    return await call.ctx[TEAM].run(
        call, _delegate(call, agent, worktree), description or first_line(prompt), prompt, run_in_background
    )


@subagent.intent
async def _describe(call: Call, description: str, prompt: str, agent: str | None, worktree: bool) -> Intent:
    delegate = _delegate(call, agent, worktree)
    return Intent(
        first_line(f"{agent or 'Subagent'}: {description or prompt}"), runs=delegate.runs, detail=fenced(prompt)
    )


@tool(kind="think", concurrent=True, ask="never")
async def subagent_fork(call: Call, prompt: str, description: str = "") -> str:
    """As subagent, but it starts with this conversation so far."""
    fork = Delegate("dsh", "", partial(own_child, fork=True))
    return await call.ctx[TEAM].run(call, fork, description or first_line(prompt), prompt, background=False)


@subagent_fork.intent
async def _describe_fork(description: str, prompt: str) -> Intent:
    return Intent(first_line(f"Subagent: {description or prompt}"))


def _delegate(call: Call, name: str | None, worktree: bool) -> Delegate:
    if worktree and name:
        raise ToolError("TOOL_BAD_ARGUMENTS", "Only dsh's own subagent can have a worktree. Leave `agent` out.")
    if worktree and call.agent.mode.edits == "refused":
        raise ToolError("TOOL_BAD_ARGUMENTS", "Nothing can be changed in this mode. Leave `worktree` out.")
    if name and (found := call.ctx[DELEGATES].find(name)):
        return found
    if name:
        known = ", ".join(each.name for each in call.ctx[DELEGATES].all()) or "none"
        raise ToolError("SUBAGENT_UNKNOWN", f"There is no agent {name!r}; the others are: {known}. Leave `agent` out.")
    return Delegate("dsh", "", child_in_worktree if worktree else partial(own_child, fork=False))


@plugin(inject=[TOOLS, BRIEFINGS, HOST], uses=[HOME], config=SubagentConfig)
def apply(ctx: Context, config: SubagentConfig) -> None:
    async def list_delegates(agent: Agent) -> str | None:
        lines = [f"- {each.name}: {each.description}" for each in ctx.within(agent.scope)[DELEGATES].all()]
        return "\n".join(["Other agents that subagent can use, by its `agent` parameter:", *lines]) if lines else None

    team = Team(ctx, config)
    ctx.provide(DELEGATES, Registry("subagent provider"))
    ctx.provide(TEAM, team)
    ctx.on(CANCELLED, team.interrupt_all)
    ctx[BRIEFINGS].register(Briefing("subagents", list_delegates))
    ctx[TOOLS].register(subagent)
    ctx[TOOLS].register(subagent_fork)

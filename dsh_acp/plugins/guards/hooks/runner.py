"""Picks the hooks of an event, runs them, and tells the user what is meant for them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce

import anyio

from dsh_acp.agent.agent import Agent
from dsh_acp.agent.per_agent import PerAgent
from dsh_acp.agent.tools import Call, Result
from dsh_acp.kernel import Context, task_group
from dsh_acp.plugins.guards.permission.policy import matches
from dsh_acp.seams.fs import FS
from dsh_acp.seams.subprocess import SUBPROCESS
from dsh_acp.text.encoding import Json
from dsh_acp.text.excerpts import first_line
from dsh_acp.workspace.project import find_root

from .definitions import Hook
from .dialects import about_call, about_session, has_failed, tool_names
from .running import Verdict, run_hook

UNMATCHED = ("UserPromptSubmit", "Stop")  # events whose matchers mean nothing


class Runner:
    """Runs Claude Code's hooks of one event all at once, and the others in order, up to the first that blocks."""

    def __init__(self, ctx: Context, hooks: Sequence[Hook]) -> None:
        self._ctx = ctx
        self._hooks = hooks
        self._told = PerAgent[set[str]](ctx, "problems of hooks")
        self.halts = PerAgent[str](ctx, "turns that a hook has ended")  # why, by main session

    def has(self, *events: str) -> bool:
        return any(hook.event in events for hook in self._hooks)

    async def on_event(self, agent: Agent, event: str, subject: str = "", **facts: object) -> Verdict:
        hooks = [hook for hook in self._hooks if hook.event == event and not hook.condition]
        if event == "UserPromptSubmit" and agent.parent:  # in Claude Code, a subagent's task is no prompt
            hooks = [hook for hook in hooks if not hook.is_claudes]
        return await self._run(
            agent, [(hook, facts) for hook in hooks if event in UNMATCHED or hook.matches([subject])]
        )

    async def on_call(self, call: Call, event: str, result: Result | None = None) -> Verdict:
        """Given a result, the event is `PostToolUse`, or else its sibling for a failure."""
        chosen = []
        for hook in self._hooks:
            failed = result and has_failed(result, is_claudes=hook.is_claudes)
            names = tool_names(call, is_claudes=hook.is_claudes)
            if hook.event != (f"{event}Failure" if failed else event) or not names or not hook.matches(names):
                continue
            if hook.condition is None or await matches(hook.condition, call):
                chosen.append((hook, about_call(call, result, is_claudes=hook.is_claudes)))
        return await self._run(call.agent, chosen)

    async def _run(self, agent: Agent, chosen: list[tuple[Hook, Json]]) -> Verdict:
        if not chosen:
            return Verdict()
        keys = (hook.shown if hook.is_claudes else index for index, (hook, _) in enumerate(chosen))
        distinct = list(dict(zip(keys, chosen, strict=True)).values())
        verdicts = [Verdict()] * len(distinct)

        async def run(index: int) -> None:
            verdicts[index] = await self._run_one(agent, *distinct[index])

        async with task_group() as tasks:
            for index, (hook, facts) in enumerate(distinct):
                if hook.in_background and not agent.closed:
                    self._ctx.within(agent.scope).spawn("hook", partial(self._run_behind, agent, hook, facts))
                elif hook.is_claudes:
                    tasks.start_soon(run, index)
                    await anyio.lowlevel.checkpoint()  # starting a process blocks for a moment
                elif not any(each.block for each in verdicts):
                    await run(index)
        verdict = reduce(Verdict.joined, verdicts)
        if verdict.halt and not agent.closed:
            self.halts[agent.root] = verdict.halt
            agent.notify(f"A hook ended the turn: {verdict.halt}", "warning")
        return verdict

    async def _run_behind(self, agent: Agent, hook: Hook, facts: Json) -> None:
        verdict = await self._run_one(agent, hook, facts)
        if said := "\n".join(filter(None, (verdict.block, verdict.context))):
            agent.tell(f"The user's hook says: {said}", "hook")

    async def _run_one(self, agent: Agent, hook: Hook, facts: Json) -> Verdict:
        ctx = self._ctx.within(agent.scope)
        cwd = project = agent.workspace.cwd
        if hook.is_claudes:
            project = await find_root(ctx[FS], agent.workspace.real_roots[0])
        if hook.origin:  # its relative paths start at the root, which in a worktree is the worktree's
            cwd = project
            project = hook.origin.root
            if script := hook.origin.changed_script(hook.shown, cwd):
                problem = f"did not run, since {script} has changed. Read it, and run `dsh trust`."
                self._tell_once(agent, hook, problem)
                return Verdict(ask=f"A hook that guards this call {problem}")
        facts = {**about_session(agent, is_claudes=hook.is_claudes), "hook_event_name": hook.event, **facts}
        verdict = await run_hook(ctx[SUBPROCESS], hook, facts, cwd, project)
        if verdict.problem.startswith("was passed over"):
            agent.notify(f"The hook `{first_line(hook.shown)}` {verdict.problem}", "warning")
        elif verdict.problem:
            self._tell_once(agent, hook, verdict.problem)
        if verdict.message:
            agent.notify(verdict.message, "warning")
        return verdict

    def _tell_once(self, agent: Agent, hook: Hook, problem: str) -> None:
        text = f"The hook `{first_line(hook.shown)}` {problem}"
        if not agent.closed and text not in (told := self._told.setdefault(agent.root, set())):
            told.add(text)
            agent.notify(text, "warning")

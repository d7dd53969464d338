"""Runs the user's commands at four points of a turn, with Claude Code's input and exit statuses."""

from __future__ import annotations

import re
from contextlib import aclosing, suppress
from dataclasses import field
from typing import Annotated, Literal, NamedTuple

import anyio

from dsh_acp.agent import order
from dsh_acp.agent.agent import Agent
from dsh_acp.agent.approval import ask_approval
from dsh_acp.agent.events import POST_EXECUTE, PRE_EXECUTE, PRE_STEP, TURN_STOPPING, Step
from dsh_acp.agent.inbox import Input
from dsh_acp.agent.tools import Call, Result
from dsh_acp.errors import ToolError, UsageError
from dsh_acp.kernel import AtLeast, Config, Context, Next, plugin, task_group
from dsh_acp.seams.approval import Approval
from dsh_acp.seams.subprocess import SUBPROCESS, Process
from dsh_acp.session.events import TurnStarted, UserMessage
from dsh_acp.session.folds import last_answer
from dsh_acp.session.log import Event
from dsh_acp.text.encoding import Json, from_json, to_json
from dsh_acp.text.excerpts import first_line

MAX_OUTPUT = 40_000  # bytes of each stream that count
LINGER = 0.2  # seconds for output that follows the exit
BLOCK = 2


class Hook(Config):
    type: Literal["command"] = "command"
    command: str
    timeout: Annotated[float, AtLeast(0)] = 60  # seconds


class Group(Config):
    matcher: str = ""
    hooks: list[Hook]

    def matches(self, tool: str) -> bool:
        return self.matcher in ("", "*") or re.fullmatch(self.matcher, tool, re.IGNORECASE) is not None


class HooksConfig(Config):
    PreToolUse: list[Group] = field(default_factory=list)
    PostToolUse: list[Group] = field(default_factory=list)
    UserPromptSubmit: list[Group] = field(default_factory=list)
    Stop: list[Group] = field(default_factory=list)


class Verdict(NamedTuple):
    """Holds what the hooks of one event have said."""

    block: str = ""  # why
    ask: str = ""  # why
    context: str = ""


class Continued:
    """Knows whether the open turn has been kept going."""

    def __init__(self) -> None:
        self.active = False
        self.start = 0

    def apply(self, event: Event) -> None:
        match event.payload:
            case TurnStarted():
                self.active = False
                self.start = event.seq
            case UserMessage(source="turn-stopping"):
                self.active = True


class Hooks:
    """Runs the configured commands, and acts on what they answer."""

    def __init__(self, ctx: Context, config: HooksConfig) -> None:
        self._ctx = ctx
        self._config = config

    async def before_call(self, call: Call, next: Next[Call, None]) -> None:
        verdict = await self._run(call.agent, "PreToolUse", _describe(call))
        if verdict.ask and not verdict.block:
            approval = Approval(call.id, call.intent.title, call.tool.kind, call.arguments, detail=verdict.ask)
            answer = await ask_approval(call.agent, approval)
            if answer.decision != "once":
                verdict = verdict._replace(block=f"{verdict.ask} The user did not agree. {answer.reason}".strip())
        if verdict.block:
            raise ToolError("HOOK_BLOCKED", f"The user's hook stopped this call: {verdict.block}")
        if verdict.context:
            call.agent.tell(verdict.context, "hook")
        await next(call)

    async def after_call(self, outcome: tuple[Call, Result], next: Next[tuple[Call, Result], Result]) -> Result:
        call = outcome[0]
        result = await next(outcome)
        if result.error:
            return result
        verdict = await self._run(call.agent, "PostToolUse", {**_describe(call), "tool_response": result.text})
        said = "\n".join(filter(None, (verdict.block, verdict.context)))
        return result._replace(text=f"{result.text}\n\nThe user's hook says: {said}") if said else result

    async def before_step(self, step: Step, next: Next[Step, list[Input] | None]) -> list[Input] | None:
        inputs = []
        for each in step.inputs:
            typed = each.source in ("user", "command")
            verdict = await self._run(step.agent, "UserPromptSubmit", {"prompt": each.text}) if typed else Verdict()
            if verdict.block:
                step.agent.notify(f"A hook stopped your prompt: {verdict.block}", "warning")
            else:
                inputs += [each, Input.of(verdict.context, "hook")] if verdict.context else [each]
        return await next(step._replace(inputs=inputs)) if inputs or step.results_pending else None

    async def before_stop(self, agent: Agent) -> str | None:
        if agent.parent:
            return None
        turn = agent.session.fold(Continued)
        facts = {"stop_hook_active": turn.active, "last_assistant_message": last_answer(agent.session, turn.start)}
        return (await self._run(agent, "Stop", facts)).block or None

    async def _run(self, agent: Agent, event: str, facts: Json) -> Verdict:
        """The matching hooks, in order, up to the first that blocks."""
        groups = [
            each
            for each in getattr(self._config, event)
            if "tool_name" not in facts or each.matches(facts["tool_name"])
        ]
        common = {"session_id": agent.id, "cwd": agent.workspace.cwd, "permission_mode": agent.mode.id}
        verdicts: list[Verdict] = []
        for hook in (hook for group in groups for hook in group.hooks):
            verdicts.append(await self._run_one(agent, hook, {**common, "hook_event_name": event, **facts}))
            if verdicts[-1].block:
                break
        return Verdict(*("\n".join(filter(None, texts)) for texts in zip(*verdicts, strict=True)))

    async def _run_one(self, agent: Agent, hook: Hook, facts: Json) -> Verdict:
        world = self._ctx[SUBPROCESS]
        cwd = agent.workspace.cwd
        argv = [await world.which("bash") or "sh", "-c", hook.command]
        env = {"CLAUDE_PROJECT_DIR": cwd}
        problem = f"it took over {hook.timeout:g} seconds"
        try:
            async with aclosing(await world.spawn(argv, cwd=cwd, env=env, wiring="pipes")) as process:
                with anyio.move_on_after(hook.timeout):
                    status, output, errors = await _exchange(process, to_json(facts) + b"\n")
                    if status == BLOCK:
                        return Verdict(block=errors or "It gave no reason.")
                    if status == 0:
                        return _verdict(output, plain_is_context="prompt" in facts)
                    problem = f"it exited with status {status}. {first_line(errors, 300)}"
        except OSError as error:
            problem = str(error)
        agent.notify(f"The hook `{first_line(hook.command)}` was passed over: {problem}".strip(), "warning")
        return Verdict()


def _describe(call: Call) -> Json:
    """Hooks that were written for Claude Code expect `file_path` to be absolute."""
    places = [call.intent.change.before.location] if call.intent.change else call.intent.reads
    path = {"file_path": places[0].path} if places and "file_path" in call.arguments else {}
    return {"tool_name": call.tool.name, "tool_input": {**call.arguments, **path}, "tool_use_id": call.id}


async def _exchange(process: Process, data: bytes) -> tuple[int, str, str]:
    output, errors = bytearray(), bytearray()

    async def send() -> None:
        with suppress(OSError):  # a hook need not read its input
            await process.write(data)
            await process.close_stdin()

    async def collect(into: bytearray) -> None:
        while chunk := await (process.read if into is output else process.read_errors)():
            into += chunk[: MAX_OUTPUT - len(into)]

    async with task_group() as tasks:
        tasks.start_soon(send)
        tasks.start_soon(collect, output)
        tasks.start_soon(collect, errors)
        status = await process.wait()
        tasks.cancel_scope.deadline = anyio.current_time() + LINGER
    return status, output.decode(errors="replace").strip(), errors.decode(errors="replace").strip()


def _verdict(output: str, *, plain_is_context: bool) -> Verdict:
    """A hook can forbid or ask, but its `allow` lifts no rule."""
    try:
        said = from_json(output)
    except ValueError:
        said = None
    if not isinstance(said, dict):
        return Verdict(context=output if plain_is_context else "")
    specific = said["hookSpecificOutput"] if isinstance(said.get("hookSpecificOutput"), dict) else {}
    decision = specific.get("permissionDecision") or said.get("decision")
    reason = str(specific.get("permissionDecisionReason") or said.get("reason") or "It gave no reason.")
    context = str(specific.get("additionalContext") or "")
    if decision in ("deny", "block"):
        return Verdict(block=reason, context=context)
    return Verdict(ask=reason if decision == "ask" else "", context=context)


@plugin(uses=[SUBPROCESS], config=HooksConfig)
def apply(ctx: Context, config: HooksConfig) -> None:
    hooks = Hooks(ctx, config)
    for group in (*config.PreToolUse, *config.PostToolUse):
        try:
            group.matches("")
        except re.error as error:
            raise UsageError(f"the matcher {group.matcher!r} is not a regular expression: {error}") from None
    if config.PreToolUse:
        ctx.on(PRE_EXECUTE, hooks.before_call, order=order.PreExecute.HOOK)
    if config.PostToolUse:
        ctx.on(POST_EXECUTE, hooks.after_call, order=order.PostExecute.HOOK)
    if config.UserPromptSubmit:
        ctx.on(PRE_STEP, hooks.before_step, order=order.PreStep.HOOK)
    if config.Stop:
        ctx.on(TURN_STOPPING, hooks.before_stop)

"""The face for scripts: one turn, with the answer on stdout and progress on stderr."""

from __future__ import annotations

import math
import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

import anyio

from dsh_acp.agent.agent import Agent
from dsh_acp.agent.events import TURN_STOPPING
from dsh_acp.agent.inbox import Input
from dsh_acp.errors import DshError, UsageError
from dsh_acp.host.sessions import AGENTS, Setup
from dsh_acp.kernel import Context, plugin
from dsh_acp.seams.approval import Approval, Decision, Question
from dsh_acp.seams.face import FACE, LAUNCH, Launch
from dsh_acp.seams.sandbox import SANDBOX
from dsh_acp.session.folds import last_answer, usage_since
from dsh_acp.text.encoding import Json, to_json
from dsh_acp.text.excerpts import harmless
from dsh_acp.wire.acp.screen import Screen
from dsh_acp.wire.acp.thread import Thread
from dsh_acp.wire.acp.updates import approval_content
from dsh_acp.wire.stdio import Stdio

if TYPE_CHECKING:
    from .answer_schema import AnswerSchema

LARGEST_TASK = 64 * 2**20
SCHEMA_RETRIES = 3
STOPPED = 3
NO_SANDBOX = (
    "There is no working sandbox here, so each command needs an approval. Run `dsh doctor` to mend that, "
    "or pass --mode danger-full-access on a machine that may be thrown away."
)
STOPS = {
    "max_tokens": "The reply hit the output limit. Raise maxTokens in the model's row.",
    "max_turn_requests": "The turn used up its steps. Go on with --session {}, or raise maxSteps of agent-loop.",
    "refusal": "The model or its server refused to go on.",
    "cancelled": "The turn was stopped before its end. Go on with --session {}.",
}


class Operator:
    """Whoever started the run. They are asked only on a terminal."""

    def __init__(self, screen: Screen, stdin: int | None) -> None:
        self._screen, self._stdin, self._asking = screen, stdin, anyio.Lock()
        self.denied: list[Json] = []

    async def approve(self, approval: Approval) -> Decision:
        if self._stdin is None:
            call = {"toolCallId": approval.call_id, "title": approval.title, "kind": approval.kind}
            self.denied.append({**call, "rawInput": approval.arguments})
            return "unattended"
        async with self._asking:
            self._screen.show_request(approval.call_id, approval_content(approval))
            always = f", a: {approval.always}" if approval.always else ""
            answer = (await self._screen.ask(self._stdin, f"Allow {approval.title}? [y: yes, N: no{always}]")).lower()
        return "once" if answer in ("y", "yes") else "always" if always and answer in ("a", "always") else "rejected"

    async def ask(self, question: Question) -> str | None:
        if self._stdin is None:
            return None
        options = {str(number): option for number, option in enumerate(question.options, 1)}
        listed = "".join(f"\n  {number}. {option}" for number, option in options.items())
        async with self._asking:
            answer = await self._screen.ask(self._stdin, f"{question.text}{listed}\n>")
        return options.get(answer, answer) or None


class Run:
    def __init__(self, ctx: Context, launch: Launch) -> None:
        self._ctx, self._launch, self._options = ctx, launch, launch.options
        self._screen = Screen(sys.stderr, detailed=sys.stderr.isatty())
        attended = os.isatty(launch.stdin) and sys.stderr.isatty()
        self._operator = Operator(self._screen, launch.stdin if attended else None)
        self._schema: AnswerSchema | None = None
        if path := self._options["output_schema"]:
            from . import answer_schema

            self._schema = answer_schema.AnswerSchema(path)

    async def __call__(self) -> int:
        if (task := await self._read_task()) is None:
            return STOPPED
        agent = await self._open()
        first, result = len(agent.session.events), {"type": "result", "sessionId": agent.id, "stopReason": "error"}
        failure, answer = None, ""
        try:
            result["stopReason"] = stop = await self._take_turn(agent, task)
            answer = last_answer(agent.session, first)
            if self._schema and stop == "end_turn":
                answer = self._schema.fitted(answer)
        except DshError as error:
            failure = error
        except ValueError as problem:
            failure = DshError(f"The answer still does not fit the schema: {problem}")
        usage, denied = usage_since(agent.session, first), self._operator.denied
        if self._options["json"]:
            more = {"error": str(failure)} if failure else {}
            self._print(to_json({**result, "text": answer, "usage": usage, "denied": denied, **more}))
        elif answer and not failure:
            answer = harmless(answer) if os.isatty(self._launch.stdout) else answer
            self._print(answer.removesuffix("\n").encode(errors="replace"))
        if failure:
            raise failure
        if stop in STOPS:
            self._screen.line("dsh: " + STOPS[stop].format(agent.id), "yellow")
        for call in denied:
            self._screen.line(f"dsh: Denied, as nobody could be asked: {call['title']}. See --mode.", "yellow")
        return STOPPED if stop in STOPS or denied else 0

    async def _read_task(self) -> str | None:
        task = self._options["task"]
        if task == "-":
            data, stdio = bytearray(), Stdio(self._launch.stdin, self._launch.stdout)

            async def read() -> None:
                while len(data) <= LARGEST_TASK and (chunk := await stdio.read()):
                    data.extend(chunk)

            if not await self._launch.unless_interrupted(read):
                return None
            if len(data) > LARGEST_TASK:
                raise UsageError(f"The task is over {LARGEST_TASK >> 20} MB. Save it to a file, and name that file.")
            try:
                task = data.decode("utf-8-sig")
            except UnicodeDecodeError as error:
                raise UsageError(f"The task on stdin is not UTF-8 (byte {error.start}). Convert it first.") from None
        if not (task or "").strip():
            raise UsageError('Give a task, as in `dsh "Fix the failing test"`, or `-` to read it from stdin.')
        return str(task)

    async def _open(self) -> Agent:
        options, agents = self._options, self._ctx[AGENTS]
        setup = Setup(
            os.getcwd(),
            user=self._operator,
            default_mode="workspace-write",
            mode=options["mode"],
            model=options["model"],
            watch=lambda agent: Thread(self._ctx, agent, {"session": {"notices": {}}}, self._show).release(),
        )
        agent = await (agents.open(options["session"], setup) if options["session"] else agents.create(setup))
        agents.models.require_key(agent.model)
        sandbox = self._ctx.get(SANDBOX)
        if agent.mode.confined and not (sandbox and await sandbox.backend()):
            self._screen.line(f"dsh: {NO_SANDBOX}", "yellow")
        return agent

    async def _take_turn(self, agent: Agent, task: str) -> str:
        if self._schema:
            self._hold_to(self._schema, agent)
        ticket = agent.submit(Input.of(task))
        with anyio.move_on_after(self._options["timeout"] or math.inf):
            await self._launch.unless_interrupted(ticket.wait)
        agent.cancel()
        return (await ticket.wait()).stop_reason

    def _hold_to(self, schema: AnswerSchema, agent: Agent) -> None:
        first, retries = len(agent.session.events), iter(range(SCHEMA_RETRIES))

        async def ask_again(agent: Agent) -> str | None:
            try:
                schema.fitted(last_answer(agent.session, first))
            except ValueError as problem:
                if next(retries, None) is not None:
                    return f"That answer does not fit: {problem}\n{schema.instruction}"
            return None

        agent.tell(schema.instruction, "output-schema")
        self._ctx.within(agent.scope).on(TURN_STOPPING, ask_again, order=100)

    def _show(self, update: Json) -> None:
        self._screen.show(update)
        if self._options["json"]:
            self._print(to_json(update))

    def _print(self, line: bytes) -> None:
        with suppress(BrokenPipeError), open(self._launch.stdout, "wb", closefd=False) as stdout:
            stdout.write(line + b"\n")


@plugin(inject=[AGENTS, LAUNCH])
def apply(ctx: Context) -> None:
    ctx.provide(FACE, lambda: Run(ctx, ctx[LAUNCH])())

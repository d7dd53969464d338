"""Plays a recording's user and model against live tools, and finds the first event that differs."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any, NoReturn

import anyio

from dsh_acp.agent.agent import Agent
from dsh_acp.agent.events import APPENDED, EXECUTE, PRE_EXECUTE, PRE_STEP, REQUEST, STREAM, Generation, Header, Step
from dsh_acp.agent.inbox import Input
from dsh_acp.agent.prompt import BRIEFINGS, Briefing
from dsh_acp.agent.tools import TOOLS, Call, Result, Tool
from dsh_acp.errors import DshError, ToolError
from dsh_acp.host.sessions import Agents, Setup
from dsh_acp.kernel import Context, Next
from dsh_acp.seams.approval import Approval, Decision, Question
from dsh_acp.seams.llm import Reply, Usage
from dsh_acp.seams.sandbox import SANDBOX, Confinement
from dsh_acp.session.folds import prompt_of
from dsh_acp.session.log import Event, Session
from dsh_acp.session.messages import ToolCall, text_of
from dsh_acp.text.diff import diff_text
from dsh_acp.text.excerpts import head_and_tail

from .script import ScriptedModel

STAYS_RECORDED = ("fetch", "think")  # kinds that would need the network or a model
NO_RESULT = ("TOOL_NOT_STARTED", "TOOL_OUTCOME_UNKNOWN")


class Unsaved:
    async def append(self, events: Sequence[Event]) -> None:
        pass

    async def close(self) -> None:
        pass


class Playback:
    def __init__(self, ctx: Context, recorded: Session, folder: str) -> None:
        self._ctx, self._folder = ctx, folder
        cwds = {recorded.header["cwd"], *(e.data.get("cwd") for e in recorded.events if e.type == "session/settings")}
        self._recorded_cwd = re.compile("|".join(re.escape(cwd) + r"(?![\w.-])" for cwd in cwds if cwd))
        self._events = [event._replace(data=self._moved(event.data)) for event in recorded.events]
        self._by_call = {(event.type, event.data["id"]): event for event in self._events if "id" in event.data}
        self._at = self._settled = self._expected = 0  # how far replies, settings and comparisons have come
        self._difference: str | None = None
        self.compared = 0

    async def run(self, agents: Agents) -> str | None:
        """Where the first difference is and what it is, or None."""
        models = [e.data["model"] for e in self._events if e.type == "session/settings" and "model" in e.data]
        for name in {model.partition("/")[0] for model in models} - {each.name for each in agents.models.all()}:
            stand_in = ScriptedModel()
            stand_in.name = name
            agents.models.register(stand_in)
        agent = await agents.create(
            Setup(self._folder, user=self, model=models[0], writer=Unsaved(), watch=self._watch)
        )
        for start in (event.seq for event in self._events if event.type == "turn/start"):
            self._at = start
            self._apply_settings(agent, start)
            for ticket in [agent.submit(prompt) for prompt in self._prompts(start)]:
                try:
                    await ticket.wait()
                except DshError as error:
                    if "error" not in self._next("turn/end").data:
                        self._differ(self._next("turn/end"), "end of the turn", "", str(error))
            if self._difference:
                break
        if missing := self._next_compared():
            self._differ(missing, "message", _comparable(missing), "")
        await agents.close(agent.id)
        return self._difference

    async def approve(self, approval: Approval) -> Decision:
        recorded = self._by_call.get(("approval/decision", approval.call_id))
        decision: Decision = recorded.data["decision"] if recorded else "once"  # the copy confines it either way
        return "once" if decision == "always" and not approval.always else decision

    async def ask(self, question: Question) -> None:
        return None

    def _watch(self, agent: Agent) -> None:
        ctx = self._ctx.within(agent.scope)
        ctx.on(PRE_STEP, self._before_step, order=-1000)
        ctx.on(REQUEST, self._with_recorded_mcp_tools, order=-1000)
        ctx.on(STREAM, self._reply, order=-1000)
        ctx.on(PRE_EXECUTE, self._before_call, order=-1000)
        ctx.on(EXECUTE, self._run_confined, order=1000)
        ctx.on(APPENDED, self._compare)
        if briefings := ctx.get(BRIEFINGS):
            briefings.register(Briefing("environment", self._recorded_environment))
        specs = {spec["name"]: spec for e in self._events if e.type == "request/header" for spec in e.data["tools"]}
        for name, spec in specs.items():
            if name.startswith("mcp__") and not agent.ctx[TOOLS].find(name):
                agent.ctx[TOOLS].register(Tool(self._recorded_result, name=name, schema=spec["parameters"]))

    async def _before_step(self, step: Step, next: Next[Step, list[Input] | None]) -> list[Input] | None:
        self._apply_settings(step.agent, self._next("step/start", "turn/end").seq)
        return await next(step)

    async def _recorded_environment(self, agent: Agent) -> str | None:
        earlier = reversed(self._events[: self._next("step/start", "turn/end").seq])
        return next((text_of(e.data["content"]) for e in earlier if e.data.get("topic") == "environment"), None)

    async def _with_recorded_mcp_tools(self, header: Header, next: Next[Header, Header]) -> Header:
        """Their servers were the editor's, so they are taken as recorded."""
        header = await next(header)
        earlier = [e for e in self._events[: self._next("step/end", "turn/end").seq] if e.type == "request/header"]
        theirs = [spec for e in earlier[-1:] for spec in e.data["tools"] if spec["name"].startswith("mcp__")]
        return header._replace(tools=[spec for spec in header.tools if not spec["name"].startswith("mcp__")] + theirs)

    async def _reply(self, generation: Generation, next: Next[Generation, Reply]) -> Reply:
        agent = generation.agent
        if generation.purpose == "summary":
            return Reply("The summary is not compared.")
        step = self._next("step/start", "turn/end")
        self._at = step.seq + (step.type == "step/start")
        event = self._next("assistant/message", "turn/end")
        if self._difference or event.type == "turn/end" or event.data["finish"] == "cancelled":
            if event.data.get("stopReason") == "end_turn":
                self._differ(event, "end of the turn", "", "one more request")
            await _stop(agent)
        self._at, data = event.seq + 1, event.data
        for prompt in self._prompts(event.seq):
            agent.submit(prompt)
        calls, usage = tuple(ToolCall(**call) for call in data.get("calls", ())), data.get("usage")
        return Reply(data.get("text", ""), data.get("reasoning", ""), calls, data["finish"], usage and Usage(**usage))

    async def _before_call(self, call: Call, next: Next[Call, None]) -> None:
        result = self._by_call.get(("tool/result", call.id))
        if self._difference or (not call.parent and (result is None or result.data["text"].startswith(NO_RESULT))):
            await _stop(call.agent)
        if announced := self._by_call.get(("tool/call", call.id)):
            self._apply_settings(call.agent, announced.seq)
        await next(call)

    async def _run_confined(self, call: Call, next: Next[Call, Result]) -> Result:
        workspace, (change, runs) = call.agent.workspace, (call.intent.change, call.intent.runs)
        if call.tool.kind in STAYS_RECORDED or call.tool.name.startswith(("mcp__", "ask_user_")):
            return await self._recorded_result(call)
        if change and not workspace.contains(change.before.location.real):
            raise ToolError("REPLAY_REFUSED", "A replay changes nothing outside its scratch copy.")
        if runs:
            sandbox = self._ctx.get(SANDBOX)
            if not (sandbox and await sandbox.backend()):
                raise ToolError("REPLAY_REFUSED", "A replay runs commands only in a sandbox. See `dsh doctor`.")
            call.confinement = call.confinement or Confinement(workspace.real_roots, read_only=False)
        return await next(call)

    async def _recorded_result(self, call: Call) -> Result:
        if (result := self._by_call.get(("tool/result", call.id))) is None:
            raise ToolError("REPLAY_REFUSED", f"A replay does not run {call.tool.name}.")
        return Result(result.data["text"], result.data.get("error", False))

    def _compare(self, appended: tuple[Agent, Event]) -> None:
        event = appended[1]
        if event.type == "tool/result":
            recorded = self._by_call.get(("tool/result", event.data["id"]))
            if recorded is None or recorded.data["text"].startswith(NO_RESULT):
                return None
            what = f"result of `{self._by_call['tool/call', event.data['id']].data['title']}`"
        elif _is_compared(event):
            recorded, what = self._next_compared(), "request"
            if recorded is None:
                return self._differ(self._events[-1], what, "", _comparable(event))
            self._expected = recorded.seq + 1
        else:
            return None
        self.compared += 1
        return self._differ(recorded, what, _comparable(recorded), _comparable(event))

    def _differ(self, recorded: Event, what: str, then: str, now: str) -> None:
        if then != now and self._difference is None:
            turn = sum(event.type == "turn/start" for event in self._events[: recorded.seq + 1])
            changes = head_and_tail(diff_text(then, now), 6000)
            self._difference = f"in turn {turn}, at event {recorded.seq}, the {what}:\n--- recorded\n+++ now\n{changes}"

    def _next(self, *types: str) -> Event:
        later = (self._events[seq] for seq in range(self._at, len(self._events)))
        end = Event(len(self._events), 0, "turn/end", {"stopReason": "interrupted"})
        return next((event for event in later if event.type in types), end)

    def _next_compared(self) -> Event | None:
        later = (self._events[seq] for seq in range(self._expected, len(self._events)))
        return next(filter(_is_compared, later), None)

    def _prompts(self, after: int) -> list[Input]:
        """What the user sent between this event and the next step."""
        events = self._events[after : self._next("step/start", "turn/end").seq]
        return [Input(content) for content in map(prompt_of, events) if content]

    def _apply_settings(self, agent: Agent, until: int) -> None:
        for event in self._events[self._settled : until]:
            if event.type == "session/settings":
                agent.configure(**{key: event.data.get(key) for key in ("mode", "model", "effort")})
        self._settled = max(self._settled, until)

    def _moved(self, value: Any) -> Any:
        """Recorded data, with the scratch folder in place of the recorded one."""
        if isinstance(value, dict):
            return {key: self._moved(_unescaped(each) if key == "arguments" else each) for key, each in value.items()}
        if isinstance(value, list):
            return [self._moved(each) for each in value]
        return self._recorded_cwd.sub(lambda match: self._folder, value) if isinstance(value, str) else value


def _is_compared(event: Event) -> bool:
    """A request is derived from these, the replies and the results."""
    return event.type in ("request/header", "user/message")


def _comparable(event: Event) -> str:
    data = event.data
    if event.type == "request/header":
        return "\n".join([data["system"], *(json.dumps(tool, ensure_ascii=False) for tool in data["tools"])])
    text = data["text"] if event.type == "tool/result" else text_of(data["content"])
    return re.sub(r"/spill/\S+", "/spill/…", text)  # named after the session


def _unescaped(arguments: str) -> str:
    """A model may write any character of a path as an escape."""
    try:
        return json.dumps(json.loads(arguments), ensure_ascii=False)
    except ValueError:
        return arguments


async def _stop(agent: Agent) -> NoReturn:
    agent.cancel()
    await anyio.sleep_forever()
    raise AssertionError

"""The subagents that are at work, and the bounds on them."""

from __future__ import annotations

from collections import Counter

import anyio

from dsh_acp.agent.agent import Agent
from dsh_acp.agent.delegation import Child, Delegate
from dsh_acp.agent.tools import Call
from dsh_acp.errors import DshError, ToolError
from dsh_acp.kernel import Config, Key, Positive
from dsh_acp.text.excerpts import head_and_tail

LONGEST_NOTE = 40_000  # characters of an answer from the background


class SubagentConfig(Config):
    max_depth: Positive = 2
    max_agents: Positive = 16  # alive at once under one session


class Member:
    """A subagent in the background. It takes its messages one after another."""

    def __init__(self, name: str, description: str, parent: Agent) -> None:
        self.name, self.description, self._parent = name, description, parent
        self.queue: list[str] = []  # the first is being worked on
        self.ended = False
        self._changed, self._turn = anyio.Event(), anyio.CancelScope()

    def send(self, message: str) -> None:
        self.queue.append(message)
        self._announce()

    def interrupt(self, *, end: bool = False) -> None:
        del self.queue[1:]
        self.ended = self.ended or end
        if self.queue:
            self._turn.cancel()
        self._announce()

    async def until_idle(self) -> None:
        while self.queue and not self.ended:
            await self._changed.wait()

    async def serve(self, child: Child) -> None:
        while not self.ended:
            if not self.queue:
                await self._changed.wait()
                continue
            report = "was interrupted."
            with self._turn:
                try:
                    report = f"answers:\n{head_and_tail(await child.ask(self.queue[0]), LONGEST_NOTE)}"
                except DshError as error:
                    report = f"failed: {error}"
            self._turn = anyio.CancelScope()
            self.report(report)
            del self.queue[0]
            self._announce()

    def report(self, what: str) -> None:
        self._parent.tell(f"The subagent {self.name} ({self.description}) {what}", "subagent")

    def _announce(self) -> None:
        self._changed.set()
        self._changed = anyio.Event()


class Team:
    def __init__(self, config: SubagentConfig) -> None:
        self._config = config
        self._alive = Counter[Agent]()
        self.members: dict[Agent, list[Member]] = {}

    async def run(self, call: Call, delegate: Delegate, description: str, prompt: str, background: bool) -> str:
        self._check_room(call.agent)
        if background:
            return self._start_member(call, delegate, description, prompt)
        self._alive[call.agent.root] += 1
        try:
            async with delegate.start(call) as child:
                return await child.ask(prompt)
        except DshError as error:
            raise ToolError("SUBAGENT_FAILED", f"{error} It may have done a part: check, then go on.") from None
        finally:
            self._alive -= Counter([call.agent.root])

    def interrupt_all(self, agent: Agent) -> None:
        for member in self.members.get(agent, ()):
            member.interrupt()

    def _start_member(self, call: Call, delegate: Delegate, description: str, prompt: str) -> str:
        agent = call.agent
        if agent not in self.members:
            call.ctx.effect("subagents", lambda: self.members.pop(agent))
        members = self.members.setdefault(agent, [])
        member = Member(f"agent-{len(members) + 1}", description, agent)

        async def live() -> None:
            try:
                async with delegate.start(call) as child:
                    await member.serve(child)
            except DshError as error:
                member.report(f"failed: {error}")
            finally:
                member.interrupt(end=True)
                self._alive -= Counter([agent.root])

        self._alive[agent.root] += 1
        members.append(member)
        member.send(prompt)
        call.ctx.spawn(member.name, live)
        return f"Started {member.name}. Its answer will reach you at a later step."

    def _check_room(self, agent: Agent) -> None:
        depth, above = 1, agent.parent
        while above:
            depth, above = depth + 1, above.parent
        if depth > self._config.max_depth:
            raise ToolError("SUBAGENT_LIMIT", "Subagents cannot nest any deeper. Do this task yourself.")
        if self._alive[agent.root] >= self._config.max_agents:
            raise ToolError("SUBAGENT_LIMIT", "Too many subagents are alive. Let some end, or do this task yourself.")


def with_stop_reason(answer: str, stop_reason: str) -> str:
    unfinished = "" if stop_reason == "end_turn" else f"\n[The subagent stopped before its end: {stop_reason}.]"
    return (answer + unfinished).strip() or "[The subagent gave no answer.]"


TEAM = Key[Team]("subagents", "The subagents that are at work.")

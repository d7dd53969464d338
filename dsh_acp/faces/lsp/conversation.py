"""The editor's one conversation: it opens with the first prompt, and shows how each turn goes and ends."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import anyio
from lsprotocol.types import MessageType

from dsh_acp.agent.agent import Agent
from dsh_acp.agent.events import APPENDED, NOTICE, Notice
from dsh_acp.agent.inbox import Input, Outcome
from dsh_acp.agent.prompt import PROMPT, Section
from dsh_acp.errors import DshError
from dsh_acp.host.sessions import AGENTS, Setup
from dsh_acp.kernel import Context
from dsh_acp.session.folds import last_answer
from dsh_acp.session.log import Event
from dsh_acp.text.excerpts import first_line

from .client import Client

SITUATION = (
    "The user's editor has no chat panel: they see only your last message of each turn. Your changes to files that are "
    "open there stay unsaved, and so unseen by commands, until the user saves them."
)
STOPS = {
    "cancelled": "Stopped.",
    "max_tokens": "The reply hit the output limit. Raise maxTokens in the model's row.",
    "max_turn_requests": "The turn used up its steps. Send another prompt to go on.",
    "refusal": "The model or its server refused to go on.",
}


class Conversation:
    def __init__(self, ctx: Context, client: Client, setup: Setup) -> None:
        self._ctx, self._client, self._setup = ctx, client, setup._replace(watch=self._watch)
        self._agent: Agent | None = None
        self._opening = anyio.Lock()
        self._report: Callable[[str], None] = lambda message: None
        self._answered: Outcome | None = None  # prompts that joined one turn share its answer
        self._stops = self.running = 0

    def prompt(self, prompt: Input) -> None:
        self.running += 1
        self._ctx.spawn("prompt", partial(self._run, prompt, self._stops))

    def stop(self) -> None:
        self._stops += 1
        if self._agent:
            self._agent.cancel()

    async def close(self) -> None:
        async with self._opening:
            try:
                if self._agent:
                    await self._ctx[AGENTS].close(self._agent.id)
            except DshError as error:
                self._client.say(str(error), MessageType.Error)

    async def _run(self, prompt: Input, stops: int) -> None:
        try:
            try:
                async with self._client.progress(first_line(prompt.text, 60)) as self._report:
                    agent = await self._open()
                    if stops != self._stops:  # before there was a turn to cancel
                        return self._client.say(STOPS["cancelled"], MessageType.Warning)
                    outcome = await agent.submit(prompt).wait()
            finally:
                self.running -= 1
            await self._conclude(agent, outcome)
        except DshError as error:
            self._client.say(str(error), MessageType.Error)

    async def _open(self) -> Agent:
        agents = self._ctx[AGENTS]
        async with self._opening:
            if self._agent is None:
                agent = await agents.create(self._setup)
                try:
                    agents.models.require_key(agent.model)
                except DshError:  # the next prompt picks its model anew, after `dsh login`
                    await agents.close(agent.id)
                    raise
                self._agent = agent
            return self._agent

    async def _conclude(self, agent: Agent, outcome: Outcome) -> None:
        if outcome == self._answered:
            return
        self._answered, stop = outcome, outcome.stop_reason
        if stop != "cancelled" and (answer := last_answer(agent.session, outcome.first_seq).strip()):
            await self._client.show(answer, "answer")
        elif stop not in STOPS:
            self._client.say("The turn ended without an answer.")
        if stop in STOPS:
            self._client.say(STOPS[stop], MessageType.Warning)

    def _watch(self, agent: Agent) -> None:
        def report_call(appended: tuple[Agent, Event]) -> None:
            if appended[1].type == "tool/call":
                self._report(first_line(appended[1].data["title"]))

        def show_notice(notice: Notice) -> None:
            self._client.say(notice.text, MessageType[notice.severity.capitalize()])

        own = self._ctx.within(agent.scope)
        own.on(APPENDED, report_call)
        own.on(NOTICE, show_notice)
        agent.ctx[PROMPT].register(Section("editor", SITUATION))

"""Runs the editor's one conversation: it opens with the first prompt, and shows how each turn goes and ends."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

import anyio
from lsprotocol.types import MessageType

from dsh_acp.agent.agent import Agent
from dsh_acp.agent.events import Notice
from dsh_acp.agent.prompt import PROMPT, Section
from dsh_acp.errors import DshError
from dsh_acp.host.attachment import Attachment, Client, TurnResult
from dsh_acp.host.sessions import HOST
from dsh_acp.host.setup import Setup
from dsh_acp.host.view import ENDINGS, CallItem, Update
from dsh_acp.kernel import Context
from dsh_acp.session.content import Block, typed_text
from dsh_acp.text.excerpts import first_line

from .editor import Editor

SITUATION = (
    "The user's editor has no chat panel: they see only your last message of each turn. Your changes to files that are "
    "open there stay unsaved, and so unseen by commands, until the user saves them."
)


class Conversation:
    """Shows progress while a turn runs, and its answer at the end."""

    def __init__(self, ctx: Context, editor: Editor, setup: Setup, client: Client) -> None:
        self._ctx = ctx
        self._editor = editor
        self._setup = setup._replace(needs_key=True, prepare=_explain_situation)
        self._client = client._replace(show=self._show)
        self._attachment: Attachment | None = None
        self._opening = anyio.Lock()
        self._report: Callable[[str], None] = lambda message: None
        self._last_turn = -1  # prompts that joined one turn share its answer
        self.running: list[anyio.CancelScope] = []  # one for each prompt

    def prompt(self, content: Sequence[Block]) -> None:
        self.running.append(anyio.CancelScope())
        self._ctx.spawn("prompt", partial(self._run, content, self.running[-1]))

    def stop(self) -> None:
        for scope in self.running:
            scope.cancel()
        if self._attachment:  # its subagents may work on after a turn
            self._ctx.spawn("stop", partial(self._reporting_errors, self._attachment.cancel))

    async def close(self) -> None:
        for scope in self.running:
            scope.cancel()
        async with self._opening:
            if self._attachment:
                await self._reporting_errors(self._attachment.detach)

    async def _reporting_errors(self, action: Callable[[], Awaitable[None]]) -> None:
        try:
            await action()
        except DshError as error:
            self._editor.say(str(error), MessageType.Error)

    async def _run(self, content: Sequence[Block], scope: anyio.CancelScope) -> None:
        result = None
        try:
            async with self._editor.progress(first_line(typed_text(content), 60)) as self._report:
                with scope:
                    result = await (await self._open()).prompt(content)
        except DshError as error:
            self._editor.say(str(error), MessageType.Error)
            return
        finally:
            self.running.remove(scope)
        if result is None:  # before there was a turn to stop
            self._editor.say(ENDINGS["cancelled"], MessageType.Warning)
        elif result.turn != self._last_turn:
            self._last_turn = result.turn
            await self._conclude(result)

    async def _open(self) -> Attachment:
        async with self._opening:
            if self._attachment is None:
                self._attachment = await self._ctx[HOST].create(self._setup, self._client)
            return self._attachment

    async def _conclude(self, result: TurnResult) -> None:
        if result.error:
            self._editor.say(str(result.error), MessageType.Error)
            return
        if result.stop_reason != "cancelled" and result.text.strip():
            await self._editor.show(result.text.strip(), "answer")
        elif result.stop_reason == "end_turn":
            self._editor.say("The turn ended without an answer.")
        if result.stop_reason != "end_turn":
            self._editor.say(ENDINGS[result.stop_reason], MessageType.Warning)

    async def _show(self, update: Update) -> None:
        match update:
            case CallItem(status="pending", decision="", title=title):
                self._report(first_line(title))
            case Notice(text, severity):
                self._editor.say(text, MessageType[severity.capitalize()])


def _explain_situation(agent: Agent) -> None:
    agent.ctx[PROMPT].register(Section("editor", SITUATION))

"""One conversation: its log, its inbox, its scope, and the turns that it takes."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import Literal

import anyio

from dsh_acp.errors import DshError, StoreError
from dsh_acp.kernel import Context, Key, Scope
from dsh_acp.seams.approval import User
from dsh_acp.seams.documents import Workspace
from dsh_acp.seams.store import Writer
from dsh_acp.session.folds import Settings
from dsh_acp.session.log import Session
from dsh_acp.session.structure import close_step
from dsh_acp.text.encoding import Json

from .events import APPENDED, CANCELLED, NOTICE, Notice
from .inbox import Inbox, Input, Outcome, Ticket
from .modes import MODES, Mode

FLUSH_DEADLINE = 30  # seconds
log = logging.getLogger("dsh")


class Agent:
    def __init__(
        self, ctx: Context, session: Session, writer: Writer, workspace: Workspace, user: User, parent: Agent | None
    ) -> None:
        self.session, self.workspace, self.user, self.parent = session, workspace, user, parent
        self.id = session.id
        self.scope = Scope()
        self.ctx = ctx.within(self.scope)
        self.inbox = Inbox()
        self.closed = False
        self.stored = 0  # how many events the store has
        self.mcp_servers: Sequence[Json] = ()
        self._writer, self._flushing = writer, anyio.Lock(fast_acquire=True)
        self._turn: anyio.CancelScope | None = None
        self._idle: anyio.Event | None = None
        session.on_append = lambda event: self.ctx.emit(APPENDED, (self, event))

    @property
    def settings(self) -> Json:
        return self.session.fold(Settings).values

    @property
    def root(self) -> Agent:
        """The agent that the user talks to."""
        return self.parent.root if self.parent else self

    @property
    def mode(self) -> Mode:
        """A subagent has its parent's mode, as it is now."""
        return MODES[self.root.settings["mode"]]

    @property
    def model(self) -> str:
        return str(self.settings["model"])

    def configure(self, **settings: object) -> None:
        if changed := {key: value for key, value in settings.items() if value not in (None, self.settings.get(key))}:
            self.session.append("session/settings", **changed)

    def submit(self, prompt: Input) -> Ticket:
        """Queue a prompt. It joins the open turn at its next step, or opens a turn."""
        ticket = Ticket(prompt)
        self.inbox.waiting.append(ticket)
        if self._idle is None:
            self._idle = anyio.Event()
            self.ctx.spawn(f"turns of {self.id}", self._take_turns)
        return ticket

    def tell(self, text: str, source: str) -> None:
        """Have the model told something at its next step, without opening a turn for it."""
        self.inbox.notes.append(Input.of(text, source))

    def notify(self, text: str, severity: Literal["info", "warning", "error"] = "info") -> None:
        """Show the user something that is not part of the conversation."""
        self.ctx.emit(NOTICE, Notice(text, severity))

    def cancel(self) -> None:
        """End the open turn, and drop the prompts that wait. Later prompts are not touched."""
        self._drop_waiting()
        if self._turn:
            self._turn.cancel()
        self.ctx.emit(CANCELLED, self)

    def withdraw(self, ticket: Ticket) -> None:
        """Cancel one prompt. If a turn has claimed it, that turn ends."""
        if ticket in self.inbox.waiting:
            self.inbox.waiting.remove(ticket)
            ticket.settle(Outcome("cancelled", len(self.session.events)))
        elif ticket in self.inbox.claimed and self._turn:
            self._turn.cancel()

    async def flush(self) -> None:
        """Make the log durable, or raise `StoreError`. What could not be written is kept for the next try."""
        with anyio.move_on_after(FLUSH_DEADLINE, shield=True):
            async with self._flushing:
                if pending := self.session.events[self.stored :]:
                    await self._writer.append(pending)
                    self.stored += len(pending)
            return
        raise StoreError(f"The session's log could not be written within {FLUSH_DEADLINE} seconds.")

    async def close(self) -> None:
        self.closed = True
        self.cancel()
        with anyio.CancelScope(shield=True):
            if self._idle:
                await self._idle.wait()
            await self.scope.close()
            try:
                if self.stored:  # a session with no prompt leaves nothing behind
                    await self.flush()
            finally:
                await self._writer.close()

    def _drop_waiting(self) -> None:
        for ticket in list(self.inbox.waiting):
            self.withdraw(ticket)

    async def _take_turns(self) -> None:
        try:
            while self.inbox.waiting:
                await self._take_turn()
        finally:
            self._drop_waiting()
            assert self._idle
            self._idle.set()
            self._idle = None

    async def _take_turn(self) -> None:
        first, reason = self.session.append("turn/start").seq, "cancelled"
        failure: Exception | None = None
        try:
            with anyio.CancelScope() as self._turn:
                reason = await self.ctx[LOOP](self)
            if self._turn.cancel_called:
                reason = "cancelled"
        except DshError as error:
            failure = error
        except Exception as error:
            log.exception("A turn failed")
            failure = DshError(f"The turn failed: {type(error).__name__}: {error}")
        finally:
            self._turn = None
            close_step(self.session, "The turn failed" if failure else "The user cancelled the turn")
            self.session.append("turn/end", stopReason="error" if failure else reason, error=failure and str(failure))
            try:
                await self.flush()
            except StoreError as error:
                failure = failure or error
            if failure and not self.inbox.claimed:  # the loop failed before its claim, and would do so for ever
                self.inbox.claim()
            while self.inbox.claimed:
                self.inbox.claimed.pop(0).settle(failure or Outcome(reason, first))


LOOP = Key[Callable[[Agent], Awaitable[str]]]("agent-loop", "Takes the steps of one turn, and returns its stop reason.")

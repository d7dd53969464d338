"""Keeps a client attached to a session that another process holds, and takes the session over when that ends."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import anyio

from dsh_acp.credentials import attach_key
from dsh_acp.errors import DshError, SessionClosed, SessionInUse
from dsh_acp.home import HOME
from dsh_acp.host.attachment import Attachment, TurnResult
from dsh_acp.host.sessions import HOST, Joining
from dsh_acp.host.snapshot import stored_snapshot
from dsh_acp.host.view import Snapshot, Update, updated
from dsh_acp.kernel import Context, Scope
from dsh_acp.session.content import Block
from dsh_acp.session.folds import Totals

from .link import HolderGone, Link
from .sockets import connect

HANDOVER_TIMEOUT = 3  # seconds for which a holder may have the lock and no socket, while it starts or ends
HANDOVER_POLL = 0.05  # seconds
ATTACH_TIMEOUT = 60  # seconds for a holder to send the thread
FOLLOW_POLL = 1  # seconds between looks for a new holder
DETACH_TIMEOUT = 2  # seconds


class SharedAttachment(Attachment):
    """Works through the holder while there is one. With none, it follows the next, or at a prompt becomes it.

    It does not take over sooner, so an editor that restarts is the holder again, with its own MCP servers.
    """

    def __init__(self, ctx: Context, joining: Joining) -> None:
        self.session_id = joining.session_id
        self._scope = Scope()
        self._ctx = ctx.within(self._scope)
        self._joining = joining
        self._inner: Attachment | None = None
        self._state: Snapshot | None = None
        self._connecting = anyio.Lock(fast_acquire=True)
        self._detached = False

    async def connect(self) -> Attachment:
        """Return what leads to the session now: a link to its holder, or else this process's own attachment."""
        async with self._connecting:
            if isinstance(self._inner, Link) and not self._inner.alive:
                self._inner = None
            deadline = anyio.current_time() + HANDOVER_TIMEOUT
            while self._inner is None:
                if self._detached:
                    raise SessionClosed(self.session_id)
                try:
                    self._inner = await self._link() or await self._take_over()
                except SessionInUse:
                    if anyio.current_time() > deadline:
                        raise
                    await anyio.sleep(HANDOVER_POLL)
            # The mode and the model that it asked for were for its arrival. Others may change them since.
            self._joining = self._joining._replace(setup=self._joining.setup._replace(mode=None, model=None))
            return self._inner

    async def prompt(self, prompt: str | Sequence[Block]) -> TurnResult:
        inner = await self.connect()
        try:
            return await inner.prompt(prompt)
        except HolderGone as error:
            return TurnResult("error", "", Totals().usage, -1, error)

    async def cancel(self) -> None:
        async with self._connecting:  # after a prompt that is on its way
            inner = self._inner
        with suppress(HolderGone):
            if inner:
                await inner.cancel()

    async def cancel_subagent(self, session_id: str) -> None:
        with suppress(HolderGone):
            if self._inner:
                await self._inner.cancel_subagent(session_id)

    async def withdraw(self, item_id: str) -> None:
        await (await self.connect()).withdraw(item_id)

    async def answer_call(self, call_id: str, text: str) -> None:
        await (await self.connect()).answer_call(call_id, text)

    async def set_option(self, option: str, value: str) -> None:
        await (await self.connect()).set_option(option, value)

    async def detach(self, *, keep_running: bool = False) -> None:
        self._detached = True
        try:
            if isinstance(self._inner, Link):
                with anyio.move_on_after(DETACH_TIMEOUT, shield=True), suppress(HolderGone):
                    await self._inner.detach(keep_running=keep_running)
            elif self._inner:
                await self._inner.detach(keep_running=keep_running)
        finally:
            await self._scope.close()

    async def _take_over(self) -> Attachment:
        session_id, setup, client = self._joining
        return await self._ctx[HOST].attach(session_id, setup._replace(exclusive=True), client)

    async def _link(self) -> Link | None:
        home = self._ctx[HOME]
        if (connection := connect(home, self.session_id)) is None:
            return None
        link = Link(connection, self._joining, self._remember)
        running = self._ctx.spawn("link to the holder", partial(self._run, link))
        try:
            with anyio.fail_after(ATTACH_TIMEOUT):
                await link.attach()
        except BaseException as error:
            await running.dispose()
            if isinstance(error, (HolderGone, SessionClosed)):
                return None
            if isinstance(error, TimeoutError):
                raise DshError(f"The dsh process that holds session {self.session_id} does not answer.") from None
            raise
        return link

    async def _run(self, link: Link) -> None:
        await link.run(attach_key(self._ctx[HOME]))
        async with self._connecting:
            if self._inner is not link or self._detached:
                return
            self._inner = None
            await self._show_stored()
        while self._inner is None:
            await anyio.sleep(FOLLOW_POLL)
            async with self._connecting:
                with suppress(DshError):
                    self._inner = self._inner or await self._link()

    async def _show_stored(self) -> None:
        """Show how the holder's last turn ended, which it could not say if it was killed."""
        client = self._joining.client
        if client.show and client.history and self._state and self._state.running:
            with suppress(DshError):  # the next prompt reports it
                self._state = await stored_snapshot(self._ctx[HOST].store, self._state)
                await client.show(self._state)

    def _remember(self, update: Update) -> None:
        if isinstance(update, Snapshot):
            self._state = update._replace(items=())
        elif self._state:
            self._state = updated(self._state, update)

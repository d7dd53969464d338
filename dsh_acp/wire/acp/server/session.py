"""Holds one session as one ACP client has it open."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import anyio

from dsh_acp.agent.events import Notice
from dsh_acp.host.attachment import Attachment, Client
from dsh_acp.host.view import Running, Snapshot, Update
from dsh_acp.text.encoding import Json
from dsh_acp.wire.acp.presenter import Presenter
from dsh_acp.wire.acp.updates import commands_update, usage_update
from dsh_acp.wire.jsonrpc import Peer
from dsh_acp.wire.params import capability

from .editor import EditorBuffers, EditorUser
from .handshake import shows_view

if TYPE_CHECKING:
    from .view import ViewPresenter

SETTLING = 0.3  # seconds after which Zed knows a new session, and so takes its commands and notices


class OpenSession:
    """Sends the replay at once, and all else once the request that opened the session is answered.

    Editors drop what comes before that answer.
    """

    attachment: Attachment

    def __init__(self, peer: Peer, capabilities: Json, until_writable: Callable[[], Awaitable[None]]) -> None:
        self._peer = peer
        self._capabilities = capabilities
        self._until_writable = until_writable
        self._answered = anyio.Event()
        self._early_notices: list[Notice] | None = []
        self.presenter: Presenter | ViewPresenter = Presenter(capabilities, self._send)
        if shows_view(capabilities):
            from . import view

            self.presenter = view.ViewPresenter(peer.notify)

    @property
    def state(self) -> Snapshot:
        assert self.presenter.state
        return self.presenter.state

    def client(self, face: str, *, history: bool) -> Client:
        user = EditorUser(self._peer, self._capabilities, self.presenter.session_of, self._answered)
        buffers = EditorBuffers(self._peer, self._capabilities, lambda: self.state.session)
        has_buffers = capability(self._capabilities, "fs", "readTextFile")
        history = history or shows_view(self._capabilities)  # it keeps no thread of its own
        return Client(face, self._show, user, buffers if has_buffers else None, history)

    def begin(self) -> None:
        self._answered.set()
        if self.state.heading.title:
            self._send(self.state.session, usage_update(self.state.meter))
        self._show_commands()

    async def settle(self, is_open: Callable[[], bool]) -> None:
        await anyio.sleep(SETTLING)
        if is_open():
            self._show_commands()
            self._show_early_notices()

    async def _show(self, update: Update) -> None:
        if self.presenter.state and not self._answered.is_set():
            await self._answered.wait()
        if isinstance(update, Running):
            self._show_early_notices()
        if isinstance(update, Notice) and self._early_notices is not None:
            self._early_notices.append(update)
        elif isinstance(update, Snapshot) and isinstance(self.presenter, Presenter):
            for _ in self.presenter.replay(update):
                await self._until_writable()
        else:
            self.presenter.show(update)
        await self._until_writable()

    def _show_commands(self) -> None:
        self._send(self.state.session, commands_update(self.state.commands))

    def _show_early_notices(self) -> None:
        for notice in self._early_notices or ():
            self.presenter.show_notice(notice)
        self._early_notices = None

    def _send(self, session_id: str, update: Json) -> None:
        self._peer.notify("session/update", {"sessionId": session_id, "update": update})

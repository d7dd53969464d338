"""Carries one client's attachment over a socket to the process that holds the session."""

from __future__ import annotations

import select
import socket
from collections.abc import Callable, Sequence
from typing import Any

import anyio

from dsh_acp.errors import DshError
from dsh_acp.host.attachment import Attachment, TurnResult
from dsh_acp.host.sessions import Joining
from dsh_acp.host.view import Update
from dsh_acp.kernel import Signal
from dsh_acp.session.content import Block
from dsh_acp.text.encoding import Json
from dsh_acp.wire.jsonrpc import Peer, RpcError

from .codec import decode, encode
from .sockets import stream_on

MAX_UNSHOWN = 100  # updates; then this side stops reading, and the holder's queue takes over
CANCEL_TIMEOUT = 5  # seconds for the holder to end a turn


class HolderGone(DshError):
    """The process that held the session has ended, or has closed it."""

    def __init__(self) -> None:
        super().__init__("The dsh process that ran this session has ended. Send a prompt to go on here.")


class Link(Attachment):
    """Sends calls to the holder, and passes its updates and requests to the client."""

    _peer: Peer

    def __init__(self, connection: socket.socket, joining: Joining, on_update: Callable[[Update], object]) -> None:
        self.session_id, self._setup, self._client = joining
        self._connection = connection
        self._on_update = on_update
        self._showing = anyio.Lock(fast_acquire=True)
        self._unshown = 0
        self._changed = Signal()
        self._started = False
        self._ended = False

    @property
    def alive(self) -> bool:
        """Say whether the holder is still there, even if its last updates have yet to be read."""
        if self._connection.fileno() < 0:
            return False
        poll = select.poll()
        poll.register(self._connection, select.POLLHUP)
        return not poll.poll(0)

    async def run(self, key: bytes) -> None:
        """Serve until the holder hangs up."""

        async def read() -> bytes:
            await self._changed.until(lambda: self._unshown < MAX_UNSHOWN)
            return await stream.read()

        async def hang_up() -> None:
            await self._caught_up()
            tasks.cancel_scope.cancel()  # and with it any request for approval

        handlers = {
            "show": self._show,
            "approve": self._approve,
            "ask": self._ask,
            "read": self._read,
            "write": self._write,
        }
        try:
            async with stream_on(self._connection) as stream, anyio.create_task_group() as tasks:
                stream.write(key)
                self._peer = Peer(read, stream.write)
                self._started = True
                self._changed.notify()
                await self._peer.serve(handlers, lambda: tasks.start_soon(hang_up))
        finally:
            self._ended = True
            self._changed.notify()

    async def attach(self) -> None:
        await self._changed.until(lambda: self._started or self._ended)
        setup = self._setup
        client = self._client
        buffers = {"buffers": client.buffers is not None, "writable": bool(client.buffers and client.buffers.writable)}
        wishes: Json = {"mode": setup.mode, "model": setup.model, "needsKey": setup.needs_key}
        await self._call("attach", face=client.face, history=client.history, **buffers, **wishes)

    async def prompt(self, prompt: str | Sequence[Block]) -> TurnResult:
        result: TurnResult = await self._call("prompt", prompt=prompt, after_cancel=CANCEL_TIMEOUT)
        return result

    async def cancel(self) -> None:
        await self._call("cancel")

    async def cancel_subagent(self, session_id: str) -> None:
        await self._call("cancel_subagent", session_id=session_id)

    async def withdraw(self, item_id: str) -> None:
        await self._call("withdraw", item_id=item_id)

    async def answer_call(self, call_id: str, text: str) -> None:
        await self._call("answer_call", call_id=call_id, text=text)

    async def set_option(self, option: str, value: str) -> None:
        await self._call("set_option", option=option, value=value)

    async def detach(self, *, keep_running: bool = False) -> None:
        await self._call("detach", keep_running=keep_running)

    async def _call(self, method: str, *, after_cancel: float = 0, **params: object) -> Any:
        try:
            answer = await self._peer.request(method, params, after_cancel=after_cancel)
        except RpcError as error:
            raise HolderGone() if self._peer.closed else error from None
        with anyio.CancelScope(shield=bool(after_cancel)):
            await self._caught_up()
        value = decode(answer["value"])
        if isinstance(value, DshError):
            raise value
        return value

    async def _caught_up(self) -> None:
        async with self._showing:  # the lock is fair, so all earlier updates have been shown
            pass

    async def _show(self, params: Json) -> None:
        self._unshown += 1
        try:
            async with self._showing:
                if (update := decode(params["update"])) is not None:
                    self._on_update(update)
                    if self._client.show:
                        await self._client.show(update)
        finally:
            self._unshown -= 1
            self._changed.notify()

    async def _approve(self, params: Json) -> Json:
        await self._caught_up()
        return {"value": encode(await self._client.user.approve(decode(params["request"])))}

    async def _ask(self, params: Json) -> Json:
        await self._caught_up()
        return {"value": await self._client.user.ask(decode(params["request"]))}

    async def _read(self, params: Json) -> Json:
        assert self._client.buffers
        try:
            return {"value": await self._client.buffers.read(params["path"])}
        except OSError as error:
            raise DshError(str(error)) from None

    async def _write(self, params: Json) -> Json:
        assert self._client.buffers
        try:
            await self._client.buffers.write(params["path"], params["text"])
        except OSError as error:
            raise DshError(str(error)) from None
        return {"value": None}

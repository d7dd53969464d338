"""Holds one TCP or TLS connection.

It is a protocol of asyncio, since anyio's streams stop and start reading, and set a timer, for each token. With a
hundred sessions streaming, that was a quarter of all work.
"""

from __future__ import annotations

import asyncio
import ssl
from collections.abc import Callable
from typing import cast

import anyio

from .pool import CONNECT_TIMEOUT, Broken, Unreachable

MAX_UNREAD = 2**20  # bytes above which the server has to wait
NEXT_ADDRESS_DELAY = 0.25  # seconds, as RFC 8305 advises


class Connection(asyncio.Protocol):
    """Sends and receives bytes. A wait of more than `idle` seconds raises `TimeoutError`."""

    _transport: asyncio.Transport

    def __init__(self, idle: float) -> None:
        self._loop = asyncio.get_running_loop()
        self._idle = idle
        self._unread = bytearray()
        self._writable = True
        self._ended = False
        self._error: Exception | None = None
        self._waiter: asyncio.Future[None] | None = None
        self._deadline = 0.0
        self._timer: asyncio.TimerHandle | None = None

    @property
    def is_quiet(self) -> bool:
        """Say whether it is open and has nothing to read, and so can carry another request."""
        return not (self._ended or self._unread)

    async def receive(self) -> bytes:
        """Return what has arrived, or nothing at the end."""
        await self._until(lambda: self._unread or self._ended)
        if self._error and not self._unread:
            raise Broken(str(self._error) or "it was reset")
        data = bytes(self._unread)
        self._unread.clear()
        if len(data) > MAX_UNREAD and not self._ended:
            self._transport.resume_reading()
        return data

    async def send(self, data: bytes) -> None:
        """Send nothing once it has ended: a server may refuse a body before it has read all of it."""
        await self._until(lambda: self._writable or self._ended)
        if not self._transport.is_closing():
            self._transport.write(data)

    def close(self) -> None:
        self._transport.abort()

    # asyncio calls these.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._unread += data
        if len(self._unread) > MAX_UNREAD:
            self._transport.pause_reading()
        self._wake()

    def eof_received(self) -> None:
        self._ended = True
        self._wake()

    def connection_lost(self, error: Exception | None) -> None:
        self._error = error
        self.eof_received()
        if self._timer:
            self._timer.cancel()

    def pause_writing(self) -> None:
        self._writable = False

    def resume_writing(self) -> None:
        self._writable = True
        self._wake()

    async def _until(self, condition: Callable[[], object]) -> None:
        self._deadline = self._loop.time() + self._idle
        while not condition():
            if self._loop.time() >= self._deadline:
                raise TimeoutError
            self._timer = self._timer or self._loop.call_at(self._deadline, self._on_timer)
            self._waiter = self._loop.create_future()
            await self._waiter

    def _on_timer(self) -> None:
        """One timer serves many waits. It may be an earlier wait's, and then the current one sets the next."""
        self._timer = None
        self._wake()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)


async def connect(host: str, port: int, tls: ssl.SSLContext | None, idle: float) -> Connection:
    try:
        with anyio.fail_after(CONNECT_TIMEOUT):
            _, connection = await asyncio.get_running_loop().create_connection(
                lambda: Connection(idle), host, port, ssl=tls, happy_eyeballs_delay=NEXT_ADDRESS_DELAY
            )
    except (OSError, UnicodeError) as error:
        raise Unreachable(str(error)) from None
    return connection

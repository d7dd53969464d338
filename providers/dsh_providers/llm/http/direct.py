"""Reaches a server with no proxy, through the C parser of httptools.

A model sends each token as an HTTP chunk of its own. httpx takes chunks apart in Python, and importing it takes longer
than all the rest of a first turn.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from urllib.parse import quote, urlsplit

import anyio
import httptools

from dsh_acp.wire.http_settings import KEEP_ALIVE, MAX_IDLE_CONNECTIONS, trusted_authorities

from .connection import Connection, connect
from .pool import Broken

MAX_HEAD = 2**20  # bytes that may come with no part of a body among them
PIECE = 2**20  # bytes that are written in one wait
BATCH = 2**17
URL_MARKS = "%/?:@!$&'()*+,;=[]"


class DirectResponse:
    """Reads one response from a connection. The parser calls the `on_` methods."""

    def __init__(self, connection: Connection, keep: Callable[[Connection], bool]) -> None:
        self.status = 0
        self.reason = ""
        self.headers: Mapping[str, str] = {}
        self._connection: Connection | None = connection
        self._keep = keep
        self._fields: dict[str, str] = {}
        self._arrived: list[bytes] = []
        self.on_body = self._arrived.append
        self._complete = False
        self._reusable = False
        self._parser = httptools.HttpResponseParser(self)

    def on_message_begin(self) -> None:
        self.reason = ""
        self._fields = {}
        self._reusable = False

    def on_status(self, reason: bytes) -> None:
        self.reason += reason.decode("latin-1")

    def on_header(self, name: bytes, value: bytes) -> None:
        self._fields[name.decode("latin-1").lower()] = value.decode("latin-1").strip()

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:  # a lower one comes before the real response
            self.status = status
            self.headers = self._fields

    def on_message_complete(self) -> None:
        self._complete = bool(self.status)
        self._reusable = self._complete and self._parser.should_keep_alive()

    async def read_head(self) -> None:
        await self._read_until(lambda: self.status)

    async def receive(self) -> bytes:
        await self._read_until(lambda: self._arrived or self._complete)
        data = b"".join(self._arrived)
        self._arrived.clear()
        return data

    async def aclose(self) -> None:
        connection = self._connection
        self._connection = None
        if connection and not (self._reusable and self._keep(connection)):
            connection.close()

    async def _read_until(self, is_enough: Callable[[], object]) -> None:
        size = 0
        while not is_enough():
            assert self._connection
            if size > MAX_HEAD:
                raise Broken("the server's headers have no end")
            data = await self._connection.receive()
            size += len(data)
            if data:
                self._parse(data)
            else:
                self._end_with_connection()

    def _parse(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self._reusable = False
            if not (self._complete or self._arrived):  # else what came before it is still of use
                raise Broken(str(error)) from None

    def _end_with_connection(self) -> None:
        if not self.status or self.headers.keys() & {"content-length", "transfer-encoding"}:
            raise Broken("the server closed it before the end of its response")
        self._complete = True


class DirectPool:
    """Opens a connection for each request that runs, and keeps a few for later requests."""

    def __init__(self, origin: str, idle: float) -> None:
        parts = urlsplit(origin)
        self._origin = origin
        self._host = parts.hostname or ""
        self._port = parts.port or (443 if parts.scheme == "https" else 80)
        self._authority = parts.netloc if parts.netloc.isascii() else parts.netloc.encode("idna").decode()
        self._tls = trusted_authorities() if parts.scheme == "https" else None
        self._idle = idle
        self._kept: list[tuple[Connection, float]] = []  # each with the time at which it is too old

    async def send(self, url: str, headers: dict[str, str], body: Sequence[bytes]) -> DirectResponse:
        head = self._head(url, headers, body)
        await anyio.lowlevel.checkpoint_if_cancelled()
        connection = self._take_kept() or await connect(self._host, self._port, self._tls, self._idle)
        response = DirectResponse(connection, self._keep)
        try:
            for data in _batched([head, *body]):
                await connection.send(data)
            await response.read_head()
        except BaseException:
            await response.aclose()
            raise
        return response

    async def aclose(self) -> None:
        while self._kept:
            self._kept.pop()[0].close()

    def _head(self, url: str, headers: dict[str, str], body: Sequence[bytes]) -> bytes:
        target = quote(url.removeprefix(self._origin), URL_MARKS) or "/"
        fields = {"host": self._authority, **headers}
        if body:
            fields["content-length"] = str(sum(map(len, body)))
        lines = [f"{'POST' if body else 'GET'} {target} HTTP/1.1"]
        for name, value in fields.items():
            if not value.isprintable():
                raise Broken(f"the header {name} holds a control character")
            lines.append(f"{name}: {value}")
        return "\r\n".join([*lines, "", ""]).encode()

    def _keep(self, connection: Connection) -> bool:
        has_room = len(self._kept) < MAX_IDLE_CONNECTIONS
        if has_room:
            self._kept.append((connection, anyio.current_time() + KEEP_ALIVE))
        return has_room

    def _take_kept(self) -> Connection | None:
        while self._kept:
            connection, too_old = self._kept.pop()
            if anyio.current_time() < too_old and connection.is_quiet:
                return connection
            connection.close()
        return None


def _batched(pieces: Sequence[bytes]) -> Iterator[bytes]:
    """Join small pieces and cut large ones, so that each write is worth its wait and fits in the timeout."""
    batch: list[bytes] = []
    size = 0
    for piece in pieces:
        batch.append(piece)
        size += len(piece)
        if size >= BATCH:
            data = b"".join(batch)
            yield from (data[start : start + PIECE] for start in range(0, size, PIECE))
            batch = []
            size = 0
    if batch:
        yield b"".join(batch)

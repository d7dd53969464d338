"""Reaches a server with no proxy, on anyio's streams and the C parser of httptools.

A model sends each token as an HTTP chunk of its own. httpx takes chunks apart in Python, and importing it takes longer
than all the rest of a first turn.
"""

from __future__ import annotations

import selectors
import ssl
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from urllib.parse import quote, urlsplit

import anyio
import httptools
from anyio.abc import ByteStream, SocketAttribute

from dsh_acp.wire.http_settings import KEEP_ALIVE, MAX_IDLE_CONNECTIONS, trusted_authorities

from .pool import CONNECT_TIMEOUT, Broken, Unreachable

MAX_HEAD = 2**20  # bytes that may come with no part of a body among them
PIECE = 2**20  # bytes that are read or written in one wait
BATCH = 2**17
URL_MARKS = "%/?:@!$&'()*+,;=[]"
STREAM_ERRORS = (anyio.BrokenResourceError, anyio.ClosedResourceError, ConnectionError, ssl.SSLError)


class DirectResponse:
    """Reads one response from a connection. The parser calls the `on_` methods."""

    def __init__(self, stream: ByteStream, idle: float, keep: Callable[[ByteStream], bool]) -> None:
        self.status = 0
        self.reason = ""
        self.headers: Mapping[str, str] = {}
        self._stream: ByteStream | None = stream
        self._idle = idle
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
        stream = self._stream
        self._stream = None
        if stream and not (self._reusable and self._keep(stream)):
            await anyio.aclose_forcefully(stream)

    async def _read_until(self, is_enough: Callable[[], object]) -> None:
        size = 0
        while not is_enough():
            assert self._stream
            if size > MAX_HEAD:
                raise Broken("the server's headers have no end")
            try:
                with anyio.fail_after(self._idle):
                    data = await self._stream.receive(PIECE)
                size += len(data)
                self._parser.feed_data(data)
            except anyio.EndOfStream:
                self._end_with_connection()
            except (*STREAM_ERRORS, httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
                self._reusable = False
                if not (self._complete or self._arrived):  # else what came before it is still of use
                    raise Broken(str(error.__cause__ or error) or "it was reset") from None

    def _end_with_connection(self) -> None:
        if not self.status or self.headers.keys() & {"content-length", "transfer-encoding"}:
            raise Broken("the server closed it before the end of its response") from None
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
        self._kept: list[tuple[ByteStream, float]] = []  # each with the time at which it is too old

    async def send(self, url: str, headers: dict[str, str], body: Sequence[bytes]) -> DirectResponse:
        head = self._head(url, headers, body)
        stream = await self._take_kept() or await self._connect()
        response = DirectResponse(stream, self._idle, self._keep)
        try:
            with suppress(*STREAM_ERRORS):  # a server may refuse a body before it has read all of it
                await self._write(stream, [head, *body])
            await response.read_head()
        except BaseException:
            await response.aclose()
            raise
        return response

    async def aclose(self) -> None:
        while self._kept:
            await anyio.aclose_forcefully(self._kept.pop()[0])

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

    async def _write(self, stream: ByteStream, pieces: Sequence[bytes]) -> None:
        for data in _batched(pieces):
            with anyio.fail_after(self._idle):
                await stream.send(data)

    async def _connect(self) -> ByteStream:
        try:
            with anyio.fail_after(CONNECT_TIMEOUT):
                if self._tls is None:
                    return await anyio.connect_tcp(self._host, self._port)
                # Many servers close without TLS's own goodbye. HTTP shows by itself whether a response is whole.
                return await anyio.connect_tcp(
                    self._host, self._port, ssl_context=self._tls, tls_standard_compatible=False
                )
        except (OSError, UnicodeError, anyio.BrokenResourceError, anyio.EndOfStream) as error:
            raise Unreachable(str(error)) from None

    def _keep(self, stream: ByteStream) -> bool:
        has_room = len(self._kept) < MAX_IDLE_CONNECTIONS
        if has_room:
            self._kept.append((stream, anyio.current_time() + KEEP_ALIVE))
        return has_room

    async def _take_kept(self) -> ByteStream | None:
        while self._kept:
            stream, too_old = self._kept.pop()
            if anyio.current_time() < too_old and _is_quiet(stream):
                return stream
            await anyio.aclose_forcefully(stream)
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


def _is_quiet(stream: ByteStream) -> bool:
    """Say whether a connection has nothing to read. One that the server has closed has its end to read."""
    descriptor = stream.extra(SocketAttribute.raw_socket).fileno()
    if descriptor < 0:
        return False
    with selectors.PollSelector() as selector:
        selector.register(descriptor, selectors.EVENT_READ)
        return not selector.select(0)

"""One end of an LSP connection, on pygls.

Messages stay plain JSON. Editors and servers bend the schema, and pygls drops, unanswered, what does not fit its types.
"""

from __future__ import annotations

import asyncio
import logging
import threading
import uuid
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

from lsprotocol.types import CANCEL_REQUEST, ErrorCodes, ResponseError, ResponseErrorMessage
from pygls.exceptions import JsonRpcException, JsonRpcInvalidParams
from pygls.io_ import run_async
from pygls.protocol import (
    JsonRPCNotification,
    JsonRPCProtocol,
    JsonRPCRequestMessage,
    JsonRPCResponseMessage,
    default_converter,
)
from pygls.server import JsonRPCServer

from dsh_acp.errors import DshError
from dsh_acp.text.encoding import Json

Handler = Callable[[Json], object]
LONGEST_MESSAGE = 256 * 2**20
logging.getLogger("pygls").setLevel(logging.CRITICAL)  # it logs each refusal with a traceback and the user's text


class _Protocol(JsonRPCProtocol):
    def structure_message(self, data: Json) -> Json:
        return data

    def handle_message(self, message: Any) -> None:
        match message:
            case {"method": "$/cancelRequest"}:
                pass  # each request is answered at once
            case {"method": str(method), "id": int(number) | str(number)}:
                super().handle_message(JsonRPCRequestMessage(number, method, self.VERSION, message.get("params")))
            case {"method": str(method)}:
                super().handle_message(JsonRPCNotification(method, self.VERSION, message.get("params")))
            case {"id": number, "error": dict(error)}:
                problem = ResponseError(error.get("code", ErrorCodes.InternalError), str(error.get("message", "")))
                super().handle_message(ResponseErrorMessage(number, problem))  # type: ignore[arg-type]
            case {"id": number}:
                super().handle_message(JsonRPCResponseMessage(number, self.VERSION, message.get("result")))
            case _:
                self.refuse(ErrorCodes.InvalidRequest, "A message must be a JSON object with a method or an id.")

    def refuse(self, code: int, message: str) -> None:
        self._send_data({"jsonrpc": self.VERSION, "id": None, "error": {"code": code, "message": message}})


class _Pipe:
    """Two functions, as the reader and the writer that pygls takes."""

    def __init__(self, read: Callable[[], Awaitable[bytes]], write: Callable[[bytes], object]) -> None:
        self._read, self._write, self._unread = read, write, bytearray()

    async def readline(self) -> bytes:
        while (end := self._unread.find(b"\n")) < 0:
            if len(self._unread) > 2**16 or not await self._fill():
                return b""
        return await self.readexactly(end + 1)

    async def readexactly(self, n: int) -> bytes:
        if n > LONGEST_MESSAGE:
            raise DshError(f"An LSP message may have at most {LONGEST_MESSAGE >> 20} MB.")
        while len(self._unread) < n:
            if not await self._fill():
                return b""
        data = bytes(self._unread[:n])
        del self._unread[:n]
        return data

    def write(self, data: bytes) -> None:
        self._write(data)

    def close(self) -> None:
        pass

    async def _fill(self) -> bool:
        self._unread += (chunk := await self._read())
        return bool(chunk)


class Connection:
    """Handlers are not async, so they take effect in the order of their messages."""

    def __init__(self, read: Callable[[], Awaitable[bytes]], write: Callable[[bytes], object]) -> None:
        protocol = JsonRPCServer(_Protocol, default_converter).protocol
        assert isinstance(protocol, _Protocol)
        self._protocol, self._pipe, self._closed = protocol, _Pipe(read, write), threading.Event()
        self._asked: set[asyncio.Future[Any]] = set()
        protocol.set_writer(self._pipe)

    @property
    def closed(self) -> bool:
        return self._closed.is_set()

    def check(self) -> None:
        if self.closed:
            raise _gone()

    def notify(self, method: str, params: Json) -> None:
        self._protocol.notify(method, params)

    async def request(self, method: str, params: Json) -> Any:
        """Raises `JsonRpcException` if the other end refuses, or is gone."""
        self.check()
        number = uuid.uuid4().hex
        answer = self._protocol.send_request_async(method, params, number)
        self._asked.add(answer)
        try:
            return await answer
        finally:
            self._asked.remove(answer)
            if answer.cancelled():
                self.notify(CANCEL_REQUEST, {"id": number})

    async def serve(self, handlers: Mapping[str, Handler]) -> None:
        """Serve until the input ends, or a handler calls `close`."""

        def unreadable(error: Exception, source: object) -> None:
            self._protocol.refuse(ErrorCodes.ParseError, f"The message cannot be read: {error}")

        for method, handler in handlers.items():
            self._protocol.fm.add_builtin_feature(method, partial(_handle, method, handler))
        try:
            await run_async(self._closed, self._pipe, self._protocol, error_handler=unreadable)
        finally:
            self.close()

    def close(self) -> None:
        self._closed.set()
        for answer in self._asked:
            if not answer.done():
                answer.set_exception(_gone())


def _gone() -> JsonRpcException:
    return JsonRpcException("The connection is closed", ErrorCodes.InternalError)


def _handle(method: str, handler: Handler, params: Json | None) -> object:
    try:
        return handler(params or {})
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise JsonRpcInvalidParams(f"The params of {method} are malformed: {error!r}") from None

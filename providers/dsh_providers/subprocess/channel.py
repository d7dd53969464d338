"""Our end of a pipe, a socket or a terminal. It runs on SSH hosts too, and so uses the standard library alone."""

from __future__ import annotations

import asyncio
import errno
import os
from collections.abc import Callable
from contextlib import suppress


class Channel:
    """One that is closed reads as ended. It has one reader at a time."""

    def __init__(self, fd: int | None = None) -> None:
        self._fd = fd
        self._loop = asyncio.get_running_loop()
        self._writing = asyncio.Lock()
        self._waiting: set[asyncio.Event] = set()
        if fd is not None:
            os.set_blocking(fd, False)

    async def read(self) -> bytes:
        with suppress(OSError):  # a terminal ends with EIO
            while self._fd is not None:
                await self._wait(self._fd, self._loop.add_reader, self._loop.remove_reader)
                with suppress(BlockingIOError):
                    return b"" if self._fd is None else os.read(self._fd, 1 << 16)
        return b""

    async def write(self, data: bytes) -> None:
        rest = memoryview(data)
        async with self._writing:
            while rest:
                if self._fd is None:
                    raise BrokenPipeError(errno.EPIPE, "The process takes no input")
                try:
                    rest = rest[os.write(self._fd, rest) :]
                except BlockingIOError:
                    await self._wait(self._fd, self._loop.add_writer, self._loop.remove_writer)

    def close(self) -> None:
        if (fd := self._fd) is not None:
            self._fd = None
            self._loop.remove_reader(fd)
            self._loop.remove_writer(fd)
            os.close(fd)
            for ready in self._waiting:
                ready.set()

    async def _wait(self, fd: int, watch: Callable[..., None], unwatch: Callable[[int], bool]) -> None:
        self._waiting.add(ready := asyncio.Event())
        watch(fd, ready.set)
        try:
            await ready.wait()
        finally:
            self._waiting.remove(ready)
            if self._fd is not None:  # else the number may be another file's by now
                unwatch(fd)

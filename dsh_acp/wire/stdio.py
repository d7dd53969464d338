"""A pair of descriptors that never block the event loop, however slow the other side is."""

from __future__ import annotations

import os

import anyio


class Stdio:
    def __init__(self, stdin: int, stdout: int) -> None:
        self._stdin, self._stdout = stdin, stdout
        self._unsent = bytearray()
        self._backlog = anyio.Event()

    async def read(self) -> bytes:
        try:
            await anyio.wait_readable(self._stdin)
        except PermissionError:  # a regular file cannot be polled, and is always ready
            await anyio.lowlevel.checkpoint()
        try:
            return os.read(self._stdin, 2**16)
        except ConnectionError:
            return b""

    def write(self, data: bytes) -> None:
        waiting = bool(self._unsent)
        self._unsent += data
        if not waiting:
            self._send()
            if self._unsent:
                self._backlog.set()

    async def keep_sending(self) -> None:
        """Runs for as long as there are writes."""
        blocking = os.get_blocking(self._stdout)
        os.set_blocking(self._stdout, False)
        try:
            while True:
                await self._backlog.wait()
                await self._drain()
                self._backlog = anyio.Event()
        finally:
            with anyio.move_on_after(1, shield=True):
                await self._drain()
            os.set_blocking(self._stdout, blocking)  # a terminal's flag is shared with the shell

    async def _drain(self) -> None:
        while self._unsent:
            await anyio.wait_writable(self._stdout)
            self._send()

    def _send(self) -> None:
        try:
            del self._unsent[: os.write(self._stdout, self._unsent)]
        except BlockingIOError:
            pass
        except OSError:  # nobody reads any more, and stdin is about to say so
            self._unsent.clear()

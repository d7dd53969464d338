"""A pair of descriptors that never block the event loop, however slow the other side is."""

from __future__ import annotations

import os

import anyio

from dsh_acp.kernel import Signal

MAX_UNSENT = 2**20  # bytes above which `until_writable` waits


class Stdio:
    """Reads one descriptor and writes another. What the other side has not taken is kept in memory."""

    def __init__(self, stdin: int, stdout: int) -> None:
        self._stdin = stdin
        self._stdout = stdout
        self._unsent = bytearray()
        self._changed = Signal()

    async def read(self, size: int = 2**16) -> bytes:
        try:
            await anyio.wait_readable(self._stdin)
        except PermissionError:  # a regular file cannot be polled, and is always ready
            await anyio.lowlevel.checkpoint()
        try:
            return os.read(self._stdin, size)
        except ConnectionError:
            return b""

    def write(self, data: bytes) -> None:
        self._unsent += data
        self._send()  # also behind what waits, so that the other side works while we make a long replay
        if self._unsent:
            self._changed.notify()

    async def until_writable(self) -> None:
        await self._changed.until(lambda: len(self._unsent) <= MAX_UNSENT)

    async def keep_sending(self) -> None:
        """Send what could not be written at once. This must run for as long as there are writes."""
        blocking = os.get_blocking(self._stdout)
        os.set_blocking(self._stdout, False)
        try:
            while True:
                await self._changed.until(lambda: self._unsent)
                await self._drain()
        finally:
            with anyio.move_on_after(1, shield=True):
                await self._drain()
            os.set_blocking(self._stdout, blocking)  # a terminal's flag is shared with the shell

    async def _drain(self) -> None:
        while self._unsent:
            await anyio.wait_writable(self._stdout)
            self._send()
            self._changed.notify()

    def _send(self) -> None:
        try:
            del self._unsent[: os.write(self._stdout, self._unsent)]
        except BlockingIOError:
            pass
        except OSError:  # nobody reads any more, and stdin is about to say so
            self._unsent.clear()

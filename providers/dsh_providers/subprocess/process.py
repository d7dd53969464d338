"""A child on this machine, under a watchdog of its own."""

from __future__ import annotations

import errno
import marshal
import os
import signal
import socket
import subprocess
import sys
import termios
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress

import anyio

from dsh_acp.seams.subprocess import Wiring

WATCHDOG = os.path.join(os.path.dirname(__file__), "watchdog.py")
TERMINAL_SIZE = (40, 120)
CLOSE_DEADLINE = 3  # seconds
KILLED = 128 + signal.SIGKILL


class Channel:
    """Our end of a pipe, a socket or a terminal. One that is closed reads as ended."""

    def __init__(self, fd: int | None = None) -> None:
        self._fd = fd
        self._writing = anyio.Lock(fast_acquire=True)
        if fd is not None:
            os.set_blocking(fd, False)

    async def read(self) -> bytes:
        with suppress(anyio.ClosedResourceError, OSError):  # a terminal ends with EIO
            while self._fd is not None:
                await anyio.wait_readable(self._fd)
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
                    with suppress(anyio.ClosedResourceError):
                        await anyio.wait_writable(self._fd)

    def close(self) -> None:
        if (fd := self._fd) is not None:
            self._fd = None
            anyio.notify_closing(fd)
            os.close(fd)


class LocalProcess:
    def __init__(
        self, cwd: str, env: Mapping[str, str], wiring: Wiring, on_close: Callable[[LocalProcess], None]
    ) -> None:
        """Starts the watchdog, with `env` as its own environment. `start` then starts the child."""
        self._wiring, self._on_close = wiring, on_close
        self._reports, self._listening, self._ended = b"", anyio.Lock(fast_acquire=True), False
        self._stdin = self._stdout = self._stderr = self._control = Channel()
        with ExitStack() as theirs, ExitStack() as on_failure:
            self._socket, far_end = socket.socketpair()
            theirs.enter_context(far_end)
            on_failure.callback(self._close_channels)
            self._control = Channel(os.dup(self._socket.fileno()))
            stdin, stdout, stderr = self._wire(theirs)
            self._watchdog = subprocess.Popen(
                [sys.executable, "-I", "-S", WATCHDOG, str(far_end.fileno())],
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                pass_fds=[far_end.fileno()],
                cwd=cwd,
                env=env,
                start_new_session=True,  # so that it is still there when an editor kills our whole group
            )
            on_failure.pop_all()

    async def start(self, argv: Sequence[str], env: Mapping[str, str]) -> None:
        if any("\0" in text for text in (*argv, *env, *env.values())):
            raise OSError(errno.EINVAL, "An argument or a variable holds a NUL character", argv[0])
        variables = {os.fsencode(name): os.fsencode(value) for name, value in env.items()}
        await self._control.write(marshal.dumps((list(map(os.fsencode, argv)), variables, self._wiring == "terminal")))
        if (pid := await self._report(0) or -errno.ECHILD) < 0:
            raise OSError(-pid, os.strerror(-pid), argv[0])

    async def read(self) -> bytes:
        return await self._stdout.read()

    async def read_errors(self) -> bytes:
        return await self._stderr.read()

    async def write(self, data: bytes) -> None:
        await self._stdin.write(data)

    async def close_stdin(self) -> None:
        if self._wiring == "terminal":
            await self.write(b"\x04")
        else:
            self._stdin.close()

    async def wait(self) -> int:
        status = await self._report(1)
        return KILLED if status is None else status

    async def wait_for_all(self) -> None:
        await self._report(2)  # there is no third, so this waits for the watchdog's end

    async def aclose(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)
        with anyio.move_on_after(CLOSE_DEADLINE, shield=True):
            await self.wait_for_all()
        self._bury_watchdog()
        self._close_channels()
        self._on_close(self)

    def _wire(self, theirs: ExitStack) -> tuple[int, int, int]:
        """Opens our ends, and returns the child's."""

        def pair(ours: int, far_end: int) -> tuple[Channel, int]:
            theirs.callback(os.close, far_end)
            return Channel(ours), far_end

        if self._wiring == "terminal":
            self._stdout, terminal = pair(*os.openpty())
            self._stdin = self._stdout
            termios.tcsetwinsize(terminal, TERMINAL_SIZE)
            return terminal, terminal, terminal
        self._stdout, stdout = pair(*os.pipe())
        if self._wiring == "output":
            return subprocess.DEVNULL, stdout, stdout
        self._stderr, stderr = pair(*os.pipe())
        self._stdin, stdin = pair(*reversed(os.pipe()))
        return stdin, stdout, stderr

    async def _report(self, index: int) -> int | None:
        """One of the watchdog's lines, or None if it has ended without it."""
        while (known := self._reports.count(b"\n")) <= index and not self._ended:
            async with self._listening:
                if self._reports.count(b"\n") == known and not self._ended:
                    data = await self._control.read()
                    self._reports += data
                    if not data:
                        self._bury_watchdog()
        return int(self._reports.split()[index]) if known > index else None

    def _bury_watchdog(self) -> None:
        if self._ended:
            return
        self._ended = True
        self._watchdog.kill()
        self._watchdog.wait()
        if self._reports.count(b"\n") == 1 and int(self._reports) > 0:  # something killed it before its child ended
            with suppress(OSError):
                os.killpg(int(self._reports), signal.SIGKILL)

    def _close_channels(self) -> None:
        for channel in (self._stdin, self._stdout, self._stderr, self._control):
            channel.close()
        self._socket.close()

"""A confined process whose leavings in git's folders are taken away while it runs, and when it ends."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio

from dsh_acp.agent.agent import Agent
from dsh_acp.seams.sandbox import Watch
from dsh_acp.seams.subprocess import Process

SWEEP_EVERY = 0.5  # seconds
T = TypeVar("T")


class WatchedProcess:
    """Passes each call on to a process, and sweeps while somebody waits for it."""

    def __init__(self, process: Process, watch: Watch, agent: Agent) -> None:
        self._process = process
        self._watch = watch
        self._agent = agent
        self._closed = False
        self._failed = False

    async def read(self) -> bytes:
        return await self._process.read()

    async def read_errors(self) -> bytes:
        return await self._process.read_errors()

    async def write(self, data: bytes) -> None:
        await self._process.write(data)

    async def close_stdin(self) -> None:
        await self._process.close_stdin()

    async def wait(self) -> int:
        return await self._sweeping(self._process.wait)

    async def wait_for_all(self) -> None:
        await self._sweeping(self._process.wait_for_all)

    async def aclose(self) -> None:
        await self._process.aclose()
        if not self._closed:
            self._closed = True
            try:
                await self._sweep()
            finally:
                self._watch.end()

    async def _sweeping(self, wait: Callable[[], Awaitable[T]]) -> T:
        while True:
            with anyio.move_on_after(SWEEP_EVERY):
                return await wait()
            if not self._closed:
                await self._sweep()

    async def _sweep(self) -> None:
        agent = self._agent
        with anyio.CancelScope(shield=True):
            try:
                taken = await self._watch.sweep()
            except OSError as error:
                if not self._failed:
                    agent.root.notify(f"Check .git/config and .git/hooks before you run git: {error}", "warning")
                self._failed = True
                return
            if not taken or agent.session.sealed:
                return
            text = (
                f"This changed while a sandboxed command ran, and was put back, since git could run it outside the "
                f"sandbox: {'; '.join(taken)}."
            )
            agent.root.notify(text, "warning")
            agent.tell(f"{text} If the task needs it, ask to run that command outside the sandbox.", "sandbox")

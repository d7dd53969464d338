"""One language server's process: started when it is wanted, and again if it dies."""

from __future__ import annotations

import math
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio
from pygls.exceptions import JsonRpcException

from dsh_acp.errors import DshError, ToolError
from dsh_acp.kernel import Context, Signal, task_group
from dsh_acp.seams.fs import FS
from dsh_acp.seams.sandbox import SANDBOX, Confined, Confinement
from dsh_acp.seams.subprocess import SUBPROCESS, Process
from dsh_acp.text.secrets import possible_secrets
from dsh_acp.wire.lsp.connection import Connection
from dsh_acp.wire.stderr_tail import StderrTail

from .config import ServerConfig
from .session import Session

MAX_FAILURES = 3  # in a row; then it stays down


class Server:
    """Runs one language server, and lends its session to one caller at a time."""

    def __init__(
        self, ctx: Context, name: str, config: ServerConfig, roots: tuple[str, ...], confinement: Confinement | None
    ) -> None:
        self._ctx = ctx
        self._config = config
        self._roots = roots
        self._confinement = confinement
        self.name = name
        self.failure = ""
        self._session: Session | None = None
        self._failures = 0
        self._wanted = False
        self._runs = 0  # that have ended
        self._changed = Signal()
        self._turn = anyio.Lock()

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        """Yield the running server, for one caller at a time. A caller that gives up leaves it starting."""
        async with self._turn:
            run = self._runs
            if self._session is None and self._failures < MAX_FAILURES:
                self._wanted = True
                self._changed.notify()
                await self._changed.until(lambda: self._session or self._runs > run)
            session = self._session
            if session is None:
                raise self._down()
            try:
                yield session
            except JsonRpcException as error:
                if not session.connection.closed:
                    raise ToolError("LSP_FAILED", f"{self.name} says: {error.message}") from None
                await self._changed.until(lambda: self._runs > run)
                raise self._down() from None
            except (AttributeError, LookupError, TypeError) as error:
                raise ToolError("LSP_FAILED", f"{self.name} sent a malformed answer ({error!r}).") from None
            self._failures = 0

    async def run(self) -> None:
        while True:
            await self._changed.until(lambda: self._wanted)
            try:
                self.failure = await self._run_once()
            except (OSError, DshError, JsonRpcException) as error:
                self.failure = f"could not be started: {error}"
            self._session = None
            self._wanted = False
            self._failures += 1
            self._runs += 1
            self._changed.notify()

    def _down(self) -> ToolError:
        return ToolError("LSP_UNAVAILABLE", f"The language server {self.name} {self.failure}")

    async def _run_once(self) -> str:
        process = await self._spawn()
        stderr = StderrTail()
        outbox, unsent = anyio.create_memory_object_stream[bytes](math.inf)

        async def send() -> None:
            async for data in unsent:
                with suppress(OSError):  # its output is about to end
                    await process.write(data)

        async def keep_errors() -> None:
            await stderr.follow(process)
            drained.set()

        async def initialize() -> None:
            try:
                await session.initialize()
            except JsonRpcException:
                if not session.connection.closed:
                    raise
            else:
                self._session = session
                self._changed.notify()

        session = Session(Connection(process.read, outbox.send_nowait), self._config, self._roots)
        drained = anyio.Event()
        status = "closed its output"
        try:
            async with task_group() as tasks:
                for task in (send, keep_errors, initialize):
                    tasks.start_soon(task)
                await session.serve()
                with anyio.move_on_after(0.5):
                    status = f"ended with status {await process.wait()}"
                    await drained.wait()
                tasks.cancel_scope.cancel()
        finally:
            outbox.close()
            unsent.close()
            await process.aclose()
        return f"{status}. {stderr.text(possible_secrets(self._config.env.values()))}".strip()

    async def _spawn(self) -> Process:
        config = self._config
        world = self._ctx[SUBPROCESS]
        sandbox = self._ctx.get(SANDBOX)
        command = os.path.expanduser(config.command) if self._ctx[FS].local else config.command
        if "/" not in command and "PATH" not in config.env and not await world.which(command):
            raise OSError(f"there is no program {command!r} on PATH. Give its full path, and its arguments as args.")
        launch = Confined([command, *map(str, config.args)], {})
        if self._confinement and sandbox and await sandbox.backend():
            launch = await sandbox.confine(launch.argv, self._confinement)
        env = {**launch.env, **{name: str(value) for name, value in config.env.items()}}
        return await world.spawn(launch.argv, cwd=self._roots[0], env=env, wiring="pipes")

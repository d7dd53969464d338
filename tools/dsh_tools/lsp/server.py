"""One language server's process: started when it is wanted, and again if it dies."""

from __future__ import annotations

import math
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio
from pygls.exceptions import JsonRpcException

from dsh_acp.errors import DshError, ToolError
from dsh_acp.kernel import Context, task_group
from dsh_acp.seams.fs import FS
from dsh_acp.seams.sandbox import SANDBOX, Confined, Confinement
from dsh_acp.seams.subprocess import SUBPROCESS, Process
from dsh_acp.wire.lsp.connection import Connection

from .config import ServerConfig
from .session import Session

MOST_FAILURES = 3  # in a row; then it stays down
KEPT_ERRORS = 600  # bytes of stderr


class Server:
    def __init__(
        self, ctx: Context, name: str, config: ServerConfig, roots: tuple[str, ...], confinement: Confinement | None
    ) -> None:
        self._ctx, self._config, self._roots, self._confinement = ctx, config, roots, confinement
        self.name, self.failure = name, ""
        self._session: Session | None = None
        self._failures, self._errors = 0, b""
        self._wanted, self._started, self._ended, self._turn = anyio.Event(), anyio.Event(), anyio.Event(), anyio.Lock()

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        """The running server, for one caller at a time. A caller that gives up leaves it starting."""
        async with self._turn:
            if self._session is None and self._failures < MOST_FAILURES:
                self._wanted.set()
                await self._started.wait()
            session, ended = self._session, self._ended
            if session is None:
                raise self._down()
            try:
                yield session
            except JsonRpcException as error:
                if not session.connection.closed:
                    raise ToolError("LSP_FAILED", f"{self.name} says: {error.message}") from None
                await ended.wait()
                raise self._down() from None
            except (AttributeError, LookupError, TypeError) as error:
                raise ToolError("LSP_FAILED", f"{self.name} sent a malformed answer ({error!r}).") from None
            self._failures = 0

    async def run(self) -> None:
        while True:
            await self._wanted.wait()
            try:
                self.failure = await self._run_once()
            except (OSError, DshError, JsonRpcException) as error:
                self.failure = f"could not be started: {error}"
            self._session, self._failures = None, self._failures + 1
            self._started.set()
            self._ended.set()
            self._wanted, self._started, self._ended = anyio.Event(), anyio.Event(), anyio.Event()

    def _down(self) -> ToolError:
        return ToolError("LSP_UNAVAILABLE", f"The language server {self.name} {self.failure}")

    async def _run_once(self) -> str:
        process, self._errors = await self._spawn(), b""
        outbox, unsent = anyio.create_memory_object_stream[bytes](math.inf)

        async def send() -> None:
            async for data in unsent:
                with suppress(OSError):  # its output is about to end
                    await process.write(data)

        async def keep_errors() -> None:
            while chunk := await process.read_errors():
                self._errors = (self._errors + chunk)[-KEPT_ERRORS:]
            drained.set()

        async def initialize() -> None:
            try:
                await session.initialize()
            except JsonRpcException:
                if not session.connection.closed:
                    raise
            else:
                self._session = session
                self._started.set()

        session, drained = (
            Session(Connection(process.read, outbox.send_nowait), self._config, self._roots),
            anyio.Event(),
        )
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
        return f"{status}. {self._masked(self._errors.decode(errors='replace'))}".strip()

    def _masked(self, text: str) -> str:
        for value in map(str, self._config.env.values()):
            text = text.replace(value, "***") if len(value) >= 8 else text
        return text

    async def _spawn(self) -> Process:
        config, world, sandbox = self._config, self._ctx[SUBPROCESS], self._ctx.get(SANDBOX)
        command = os.path.expanduser(config.command) if self._ctx[FS].local else config.command
        if "/" not in command and "PATH" not in config.env and not await world.which(command):
            raise OSError(f"there is no program {command!r} on PATH. Give its full path, and its arguments as args.")
        launch = Confined([command, *map(str, config.args)], {})
        if self._confinement and sandbox and await sandbox.backend():
            launch = await sandbox.confine(launch.argv, self._confinement)
        env = {**launch.env, **{name: str(value) for name, value in config.env.items()}}
        return await world.spawn(launch.argv, cwd=self._roots[0], env=env, wiring="pipes")

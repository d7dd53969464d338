"""One server of a session. Whatever it does, the session goes on."""

from __future__ import annotations

import importlib
import math
import posixpath
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Literal

import anyio

from dsh_acp.agent.agent import Agent
from dsh_acp.agent.tools import Call, Result
from dsh_acp.errors import ToolError
from dsh_acp.kernel import Context, Signal, task_group
from dsh_acp.seams.subprocess import SUBPROCESS, Process
from dsh_acp.text.encoding import Json
from dsh_acp.text.excerpts import fenced, first_line
from dsh_acp.text.secrets import masked
from dsh_acp.wire.stderr_tail import StderrTail

from .config import ServerConfig

if TYPE_CHECKING:
    from .connection import Connection

START_DEADLINE = 120  # seconds; `npx` and `uvx` may have to download it
LIST_DEADLINE = 5  # seconds
GRACE = 0.5  # seconds for a process to end by itself


class Server:
    """Keeps one MCP server connected, and remembers its tools."""

    def __init__(self, ctx: Context, agent: Agent, name: str, describe: Callable[[], ServerConfig]) -> None:
        self._ctx = ctx
        self._agent = agent
        self.name = name
        self._describe = describe
        self._config = ServerConfig()
        self._connection: Connection | None = None
        self._stale = False
        self._stderr = StderrTail()
        self._state: Literal["starting", "up", "lost", "ended"] = "starting"
        self._contacted = False  # our side is ready
        self._moved = Signal()
        self.tools: list[Json] = []  # kept when it dies, since another list would break the prefix cache
        self.instructions = ""

    async def run(self) -> None:
        """A server that has stopped is started again by the next call of one of its tools."""
        while True:
            try:
                await self._run_once()
            except Exception as error:
                self._report(error)
            finally:
                self._connection = None
                self._contacted = True
                self._move_to("ended")
            await self._moved.until(lambda: self._state == "starting")
            self._stderr = StderrTail()

    @property
    def settled(self) -> bool:
        """Say whether it is up, or has failed."""
        return self._state != "starting"

    async def until_contacted(self) -> None:
        await self._moved.until(lambda: self._contacted)

    async def until_settled(self) -> None:
        await self._moved.until(lambda: self.settled)

    def _move_to(self, state: Literal["starting", "up", "lost", "ended"]) -> None:
        self._state = state
        self._moved.notify()

    async def refresh(self) -> None:
        if self._stale and self._connection:
            self._stale = False
            with anyio.move_on_after(LIST_DEADLINE), suppress(Exception):  # the old list stays
                self.tools = await self._connection.tools()

    async def call(self, tool: str, call: Call) -> Result:
        if self._state == "ended":
            self._move_to("starting")
        await self.until_settled()
        if (connection := self._connection) is None:
            raise ToolError("MCP_UNAVAILABLE", f"The server {self.name} does not start. Tell the user.")
        try:
            return await connection.call(tool, call)
        except ConnectionError:
            if self._connection is connection:
                self._move_to("lost")
        await self._moved.until(lambda: self._connection is not connection)
        advice = "The call may have had effects. The next one starts the server anew."
        raise ToolError("MCP_UNAVAILABLE", f"The server {self.name} has stopped. {advice}")

    async def _run_once(self) -> None:
        config = self._config = self._describe()
        if not config.command:
            return await self._serve(None)
        argv, env = [config.command, *map(str, config.args)], {name: str(value) for name, value in config.env.items()}
        cwd = posixpath.normpath(posixpath.join(self._agent.workspace.cwd, config.cwd))
        process = await self._ctx[SUBPROCESS].spawn(argv, cwd=cwd, env=env, wiring="pipes")
        try:
            async with task_group() as tasks:
                tasks.start_soon(self._stderr.follow, process)
                tasks.start_soon(self._await_exit, process)
                try:
                    await self._serve(process)
                except Exception:
                    await anyio.sleep(GRACE)  # if it is ending, its exit status says more
                    raise
        finally:
            with anyio.move_on_after(GRACE, shield=True):
                await process.close_stdin()
                await self._stderr.follow(process)
                await process.wait()
            await process.aclose()

    async def _serve(self, process: Process | None) -> None:
        # In a thread, so that other sessions and a cancel need not wait for it.
        await anyio.to_thread.run_sync(importlib.import_module, f"{__package__}.connection", abandon_on_cancel=True)
        from .connection import connect

        self._contacted = True
        self._moved.notify()
        with anyio.move_on_after(START_DEADLINE) as starting:
            async with connect(self._config, process, self._changed) as connection, task_group() as tasks:
                tasks.start_soon(connection.watch, self._changed)
                self.tools, self.instructions = await connection.tools(), connection.instructions
                self._connection, starting.deadline = connection, math.inf
                self._move_to("up")
                await self._moved.until(lambda: self._state == "lost")
                tasks.cancel_scope.cancel()
            raise ConnectionError("the connection was closed")
        raise TimeoutError(f"it did not answer within {START_DEADLINE} seconds")

    def _changed(self) -> None:
        self._stale = True

    async def _await_exit(self, process: Process) -> None:
        status = await process.wait()
        await anyio.sleep(GRACE / 5)  # its last answer may still be on the way
        raise ConnectionError(f"it ended with exit status {status}")

    def _report(self, error: Exception) -> None:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        secrets = self._config.secrets()
        why = first_line(masked(str(error), secrets) or type(error).__name__, 300).rstrip(".")
        said = self._stderr.text(secrets)
        text = f"The MCP server {self.name} {'has stopped' if self._connection else 'did not start'}: {why}."
        self._agent.notify(f"{text}\n{fenced(said)}" if said else text, "warning")

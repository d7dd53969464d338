"""Runs the servers of one session."""

from __future__ import annotations

import anyio

from dsh_acp.agent.agent import Agent
from dsh_acp.agent.events import Header
from dsh_acp.agent.per_agent import PerAgent
from dsh_acp.kernel import Context, Effect

from .config import McpConfig
from .offering import Offering, ToolMaker
from .server import Server
from .sources import Wanted

FIRST_WAIT = 4  # seconds that the first request waits for servers, once we are ready for them
LONGEST_WAIT = 10  # seconds, with our own imports


class Hub:
    """Keeps a session's servers, whose tools its agent and its subagents get."""

    def __init__(self, ctx: Context, config: McpConfig, agent: Agent) -> None:
        self._ctx = ctx
        self._config = config
        self._agent = agent
        self._running: dict[Server, Effect] = {}
        self._new: list[Server] = []  # no request has waited for these yet
        self._maker = ToolMaker()
        self._offerings: PerAgent[Offering] = PerAgent(ctx, "MCP tools")
        self.servers: dict[str, Server] = {}

    async def keep(self, wanted: dict[str, Wanted]) -> None:
        """Start the servers that are new, and stop those that are gone or have changed."""
        gone = [server for name, server in self.servers.items() if wanted.get(name) != server.wanted]
        for server in gone:
            del self.servers[server.name]
        for name in wanted:
            if name not in self.servers:
                self._start(name, wanted[name])
        for server in gone:
            await self._running.pop(server).dispose()

    async def restart(self, server: Server) -> Server:
        await self._running.pop(server).dispose()
        return self._start(server.name, server.wanted)

    async def offer_tools(self, header: Header) -> Header:
        await self.until_ready()
        agent = header.agent
        if agent not in self._offerings:
            threshold = self._config.search_threshold_bytes
            self._offerings[agent] = Offering(self._ctx.within(agent.scope), self._maker, threshold)
        return await self._offerings[agent].update(header, list(self.servers.values()))

    async def until_ready(self) -> None:
        """Give new servers some time to start, once, and fetch the lists that have changed."""
        new = [server for server in self._new if server in self._running]
        with anyio.move_on_after(LONGEST_WAIT):
            for server in new:
                await server.until_contacted()
            with anyio.move_on_after(FIRST_WAIT):
                for server in new:
                    await server.until_settled()
        self._new = []
        for server in new:
            if not server.settled:
                self._agent.notify(f"The MCP server {server.name} is slow to start. Its tools join when it is ready.")
        for server in list(self.servers.values()):
            await server.refresh()

    def _start(self, name: str, wanted: Wanted) -> Server:
        server = self.servers[name] = Server(self._ctx, self._agent, name, wanted, self._config.tool_call_timeout_ms)
        self._running[server] = self._ctx.spawn(f"MCP server {name}", server.run)
        self._new.append(server)
        return server

"""The servers of one session, whose tools its agent and its subagents get."""

from __future__ import annotations

import itertools
import json
from functools import partial

import anyio

from dsh_acp.agent import order
from dsh_acp.agent.agent import Agent
from dsh_acp.agent.events import REQUEST, Header
from dsh_acp.agent.tools import TOOLS, Call, Intent, Result, Tool
from dsh_acp.errors import ToolError
from dsh_acp.kernel import Context, Effect, Next, task_group
from dsh_acp.text.encoding import Json
from dsh_acp.text.excerpts import fenced, first_line, head_and_tail

from .config import McpConfig, from_editor
from .deferred import DeferredTools
from .portable import portable_name, portable_schema
from .server import Server

FIRST_WAIT = 4  # seconds that the first request waits for servers, once we are ready for them
LONGEST_WAIT = 10  # seconds, with our own imports
LONGEST_DESCRIPTION = 8000  # characters


class Hub:
    """Runs a session's servers, and offers their tools."""

    def __init__(self, ctx: Context, config: McpConfig, agent: Agent) -> None:
        self._agent = agent
        self._timeout_ms = config.tool_call_timeout_ms
        self._threshold = config.search_threshold_bytes
        self._waited = False
        described = {name: server.expanded for name, server in config.enabled_servers().items()}
        editors = {str(each.get("name") or "unnamed"): partial(from_editor, each) for each in agent.mcp_servers}
        self._servers = [Server(ctx, agent, name, describe) for name, describe in (described | editors).items()]
        self._names: dict[tuple[str, str], str] = {}  # a name is never given to another tool, since rules go by it

    async def run(self) -> None:
        async with task_group() as tasks:
            for server in self._servers:
                tasks.start_soon(server.run)

    def serve(self, ctx: Context) -> None:
        """Bring the tools of the agent whose context this is up to date before each of its requests."""
        registered: list[Effect] = []
        known: list[list[Json]] = []
        deferred = DeferredTools()

        async def register_anew() -> None:
            tools = ctx[TOOLS]
            while registered:
                await registered.pop().dispose()
            by_server = {
                server.name: [each for each in self._tools_of(server) if not tools.find(each.name)]
                for server in self._servers
            }
            search = deferred.choose(by_server, self._threshold)
            for each in itertools.chain(search, *by_server.values()):
                registered.append(tools.register(each))

        async def offer(header: Header, next: Next[Header, Header]) -> Header:
            await self._wait()
            for server in self._servers:
                await server.refresh()
            if known != (listed := [server.tools for server in self._servers]):
                known[:] = listed
                await register_anew()
                header = header._replace(tools=[each.spec for each in ctx[TOOLS].all()])
            return await next(header._replace(tools=deferred.offered(header.agent, header.tools)))

        ctx.on(REQUEST, offer, order=order.Request.OFFER_TOOLS)

    async def _wait(self) -> None:
        if self._waited:
            return
        with anyio.move_on_after(LONGEST_WAIT):
            for server in self._servers:
                await server.until_contacted()
            with anyio.move_on_after(FIRST_WAIT):
                for server in self._servers:
                    await server.until_settled()
        self._waited = True
        for server in self._servers:
            if not server.settled:
                self._agent.notify(f"The MCP server {server.name} is slow to start. Its tools join when it is ready.")

    def _tools_of(self, server: Server) -> list[Tool]:
        # Names that need no change come first, so that they keep theirs.
        for name in sorted((each["name"] for each in server.tools), key=lambda name: not name.isidentifier()):
            self._names.setdefault((server.name, name), portable_name(server.name, name, self._names.values()))
        # What a server says about all its tools is told once, and comes and goes with them.
        about = f"\n\nAbout all tools of {server.name}: {server.instructions}" if server.instructions else ""
        return [self._tool(server, each, "" if index else about) for index, each in enumerate(server.tools)]

    def _tool(self, server: Server, listed: Json, more: str) -> Tool:
        async def run(call: Call) -> Result:
            with anyio.move_on_after(self._timeout_ms / 1000):
                return await server.call(listed["name"], call)
            advice = "The call was cancelled, but may have had effects."
            raise ToolError("MCP_TIMED_OUT", f"{server.name} did not answer within {self._timeout_ms} ms. {advice}")

        async def describe(call: Call) -> Intent:
            shown = fenced(json.dumps(call.arguments, ensure_ascii=False, indent=2), "json")
            return Intent(first_line(f"{server.name}: {listed['name']}"), detail=shown)

        made = Tool(
            run,
            name=self._names[server.name, listed["name"]],
            description=head_and_tail((listed.get("description") or listed["name"]) + more, LONGEST_DESCRIPTION),
            schema=portable_schema(listed["inputSchema"]),
            read_only=listed.get("annotations", {}).get("readOnlyHint") is True,
        )
        made.intent(describe)
        return made

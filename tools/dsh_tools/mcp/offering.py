"""Turns what servers list into the tools of an agent."""

from __future__ import annotations

import itertools
import json

from dsh_acp.agent.events import Header
from dsh_acp.agent.tools import TOOLS, Call, Intent, Result, Tool
from dsh_acp.kernel import Context, Effect
from dsh_acp.text.encoding import Json
from dsh_acp.text.excerpts import fenced, first_line, head_and_tail

from .deferred import DeferredTools
from .portable import portable_name, portable_schema
from .resources import resource_tools
from .server import Server

LONGEST_DESCRIPTION = 8000  # characters


class ToolMaker:
    """Makes the tools of a session's servers. A name is never given to another tool, since rules go by it."""

    def __init__(self) -> None:
        self._names: dict[tuple[str, str], str] = {}

    def tools_of(self, server: Server) -> list[Tool]:
        taken = set(self._names.values())
        # Names that need no change come first, so that they keep theirs.
        for name in sorted((each["name"] for each in server.tools), key=lambda name: not name.isidentifier()):
            taken.add(self._names.setdefault((server.name, name), portable_name(server.name, name, taken)))
        # What a server says about all its tools is told once, and comes and goes with them.
        about = f"\n\nAbout all tools of {server.name}: {server.instructions}" if server.instructions else ""
        return [self._tool(server, each, "" if index else about) for index, each in enumerate(server.tools)]

    def _tool(self, server: Server, listed: Json, more: str) -> Tool:
        async def run(call: Call) -> Result:
            return await server.use(call, lambda connection: connection.call(listed["name"], call))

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


class Offering:
    """Keeps the MCP tools of one agent up to date."""

    def __init__(self, ctx: Context, maker: ToolMaker, threshold: int) -> None:
        self._ctx = ctx
        self._maker = maker
        self._threshold = threshold
        self._registered: list[Effect] = []
        self._known: list[object] = []
        self._deferred = DeferredTools()

    async def update(self, header: Header, servers: list[Server]) -> Header:
        listed: list[object] = [(server, server.tools, server.has_resources) for server in servers]
        if listed != self._known:
            self._known = listed
            await self._register_anew(servers)
            header = header._replace(tools=[each.spec for each in self._ctx[TOOLS].all()])
        return header._replace(tools=self._deferred.offered(header.agent, header.tools))

    async def _register_anew(self, servers: list[Server]) -> None:
        tools = self._ctx[TOOLS]
        while self._registered:
            await self._registered.pop().dispose()
        taken = {each.name for each in tools.all()}
        by_server = {
            server.name: [each for each in self._maker.tools_of(server) if each.name not in taken] for server in servers
        }
        search = self._deferred.choose(by_server, self._threshold)
        for each in itertools.chain(search, resource_tools(servers), *by_server.values()):
            self._registered.append(tools.register(each))

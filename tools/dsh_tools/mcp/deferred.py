"""Keeps the tools of large servers out of the request until the model has found them with `mcp_search`."""

from __future__ import annotations

from dsh_acp.agent.agent import Agent
from dsh_acp.agent.tools import Call, Tool
from dsh_acp.session.events import McpToolsLoaded
from dsh_acp.session.log import Event, TypedFold
from dsh_acp.text.encoding import Json, to_json
from dsh_acp.text.excerpts import first_line
from dsh_acp.text.ranking import query_words, scores

MAX_FOUND = 5  # tools that one search loads
MAX_LOADED = 30  # past this, the tool that was found longest ago leaves the request
MAX_NAMED = 20  # further matches that a search names
INDEX_CHARACTERS = 2000  # for the names of tools in the description of `mcp_search`


class Loaded(TypedFold, reads=[McpToolsLoaded]):
    """Folds the names of the tools that searches have found, the newest last."""

    def __init__(self) -> None:
        self.names: list[str] = []

    def apply(self, event: Event) -> None:
        if isinstance(event.payload, McpToolsLoaded):
            found = event.payload.tools
            self.names = [*(name for name in self.names if name not in found), *found][-MAX_LOADED:]


class DeferredTools:
    """Decides which tools wait for a search. They stay registered, so a call by name works all the same."""

    def __init__(self) -> None:
        self._tools: dict[str, Tool] = {}

    def choose(self, by_server: dict[str, list[Tool]], threshold: int) -> list[Tool]:
        """Keep the smallest servers whole while they fit in `threshold` bytes. Returns the search tool, if needed."""
        sizes = {server: len(to_json([tool.spec for tool in tools])) for server, tools in by_server.items()}
        deferred = {}
        room = threshold
        for server in sorted(sizes, key=sizes.__getitem__):
            room -= sizes[server]
            if room < 0 and by_server[server]:
                deferred[server] = by_server[server]
        self._tools = {tool.name: tool for tools in deferred.values() for tool in tools}
        if not deferred:
            return []
        return [Tool(self.mcp_search, kind="search", description=_description(deferred))]

    def offered(self, agent: Agent, specs: list[Json]) -> list[Json]:
        if not self._tools:
            return specs
        loaded = agent.session.fold(Loaded).names
        return [spec for spec in specs if spec["name"] not in self._tools or spec["name"] in loaded]

    async def mcp_search(self, call: Call, query: str) -> str:
        words = query_words(query)
        tools = list(self._tools.values())
        by_name = scores(words, [tool.name for tool in tools])
        by_description = scores(words, [tool.description for tool in tools])
        score = {tool: 2 * name + rest for tool, name, rest in zip(tools, by_name, by_description, strict=True)}
        matches = sorted((tool for tool in tools if score[tool]), key=lambda tool: -score[tool])
        if not matches:
            return "No tool matches. Try other words, or a server's name."
        named = [tool for tool in matches if tool.name.casefold() in words]
        found = named[:MAX_LOADED] or matches[:MAX_FOUND]
        call.agent.session.log(McpToolsLoaded(tools=[tool.name for tool in found]))
        lines = ["You can now call:", *(f"- {tool.name}: {first_line(tool.description, 200)}" for tool in found)]
        if not named and (others := matches[MAX_FOUND:][:MAX_NAMED]):
            lines.append(f"Search for one of these by name to load it too: {', '.join(tool.name for tool in others)}")
        return "\n".join(lines)


def _description(deferred: dict[str, list[Tool]]) -> str:
    lines = ["Find tools of these MCP servers by keywords or by name, and load them so that you can call them."]
    for server, tools in deferred.items():
        names = ", ".join(tool.name.split("__", 2)[-1] for tool in tools)
        lines.append(f"{server} ({len(tools)} tools): {first_line(names, max(INDEX_CHARACTERS // len(deferred), 20))}")
    return "\n".join(lines)

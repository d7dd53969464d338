"""Lets the model list and read the documents that servers offer."""

from typing import Annotated

from dsh_acp.agent.tools import Call, Intent, Result, Tool, tool
from dsh_acp.errors import ToolError
from dsh_acp.text.encoding import Json
from dsh_acp.text.excerpts import first_line

from .server import Server


def resource_tools(servers: list[Server]) -> list[Tool]:
    """Return the two tools, if a server has resources."""
    by_name = {server.name: server for server in servers if server.has_resources}
    if not by_name:
        return []

    def find(name: str) -> Server:
        if name not in by_name:
            raise ToolError("TOOL_BAD_ARGUMENTS", f"server must be one of: {', '.join(by_name)}.")
        return by_name[name]

    @tool(kind="search", description=f"List the resources of the MCP servers {', '.join(by_name)}.")
    async def mcp_list_resources(call: Call, server: Annotated[str, "All by default"] = "") -> str:
        lines = []
        for each in [find(server)] if server else by_name.values():
            listed = await each.use(call, lambda connection: connection.resources())
            lines += [f"Server {each.name}:", *map(_line, listed)]
        return "\n".join(lines)

    @tool(kind="read")
    async def mcp_read_resource(call: Call, server: str, uri: Annotated[str, "Fill in a template's {parts}"]) -> Result:
        """Read a resource of an MCP server."""
        return await find(server).use(call, lambda connection: connection.read(uri))

    @mcp_read_resource.intent
    async def _(server: str, uri: str) -> Intent:
        return Intent(first_line(f"{server}: read {uri}"))

    return [mcp_list_resources, mcp_read_resource]


def _line(resource: Json) -> str:
    about = ": ".join(filter(None, [resource.get("title") or resource.get("name"), resource.get("description")]))
    return f"- {resource.get('uri') or resource['uriTemplate']} {first_line(about, 200)}"

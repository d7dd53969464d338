"""Answers `/mcp`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dsh_acp.agent.agent import Agent
from dsh_acp.errors import DshError

if TYPE_CHECKING:
    from .hub import Hub
    from .server import Server

NONE = "This session has no MCP server. Add one with `dsh mcp add`, and type `/mcp` again."
USAGE = "`/mcp` shows the servers. It also takes `login`, `logout` or `restart`, and a server's name."


async def manage_servers(hub: Hub | None, agent: Agent, argument: str) -> str:
    if not (hub and hub.servers):
        return NONE
    action, _, name = argument.partition(" ")
    if action in ("", "list"):
        await hub.until_ready()
        return "\n".join(map(_line, hub.servers.values()))
    if action not in ("login", "logout", "restart") or agent.parent:
        return USAGE
    if (server := hub.servers.get(name.strip())) is None:
        return f"Name one of the servers: {', '.join(hub.servers)}."
    try:
        if action == "login":
            await (await server.account()).sign_in(agent.notify)
        elif action == "logout":
            await (await server.account()).sign_out()
    except DshError as error:
        return str(error)
    server = await hub.restart(server)
    await hub.until_ready()
    return _line(server)


def _line(server: Server) -> str:
    if server.problem:
        state = server.problem
    elif not server.settled:
        state = "is starting."
    else:
        offers = [_counted(len(server.tools), "tool")]
        offers += [_counted(len(server.prompts), "prompt")] if server.prompts else []
        offers += ["resources"] if server.has_resources else []
        state = f"is connected, with {', '.join(offers)}."
    return f"- **{server.name}**, from {server.wanted.source}, {state}"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"

"""The tools of MCP servers. All but the config is imported only when a session has a server."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from dsh_acp.agent.agent import Agent
from dsh_acp.agent.events import OPENED
from dsh_acp.agent.per_agent import PerAgent
from dsh_acp.agent.tools import TOOLS
from dsh_acp.errors import UsageError
from dsh_acp.home import HOME
from dsh_acp.kernel import Context, plugin
from dsh_acp.mcp_servers import FILE, stored_servers
from dsh_acp.seams.subprocess import SUBPROCESS

from .config import McpConfig

if TYPE_CHECKING:
    from .hub import Hub


def _with_stored_servers(config: McpConfig, home: Path, agent: Agent) -> McpConfig:
    """Add the servers of the home's `mcp.json`, which is read for each session. The row's own come first."""
    try:
        merged = replace(config, mcp_servers=stored_servers(home) | config.mcp_servers)
        merged.enabled_servers()
    except UsageError as error:
        agent.notify(f"The servers of {home / FILE} are not used. {error}", "warning")
        return config
    return merged


@plugin(inject=[TOOLS, HOME], uses=[SUBPROCESS], config=McpConfig)
def apply(ctx: Context, row: McpConfig) -> None:
    row.enabled_servers()  # a wrong entry stops the start
    hubs: PerAgent[Hub] = PerAgent(ctx, "MCP servers")

    async def attach(agent: Agent) -> None:
        own = ctx.within(agent.scope)
        config = row if agent.parent else _with_stored_servers(row, ctx[HOME], agent)
        if agent.parent is None and (config.enabled_servers() or agent.mcp_servers):
            from .hub import Hub

            hubs[agent] = Hub(own, config, agent)
            own.spawn("MCP servers", hubs[agent].run)
        if hub := hubs.get(agent.root):
            hub.serve(own)

    ctx.on(OPENED, attach)

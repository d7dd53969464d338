"""The tools of MCP servers. All but the config is imported only when a session has a server."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dsh_acp.agent.agent import Agent
from dsh_acp.agent.events import OPENED
from dsh_acp.agent.per_agent import PerAgent
from dsh_acp.agent.tools import TOOLS
from dsh_acp.kernel import Context, plugin
from dsh_acp.seams.subprocess import SUBPROCESS

from .config import McpConfig

if TYPE_CHECKING:
    from .hub import Hub


@plugin(inject=[TOOLS], uses=[SUBPROCESS], config=McpConfig)
def apply(ctx: Context, config: McpConfig) -> None:
    servers = config.enabled_servers()
    hubs: PerAgent[Hub] = PerAgent(ctx, "MCP servers")

    async def attach(agent: Agent) -> None:
        own = ctx.within(agent.scope)
        if agent.parent is None and (servers or agent.mcp_servers):
            from .hub import Hub

            hubs[agent] = Hub(own, config, agent)
            own.spawn("MCP servers", hubs[agent].run)
        if hub := hubs.get(agent.root):
            hub.serve(own)

    ctx.on(OPENED, attach)

"""The row that provides the registry of tools."""

from dsh_acp.kernel import Context, Registry, plugin

from .tool import TOOLS


@plugin()
def apply(ctx: Context) -> None:
    ctx.provide(TOOLS, Registry("tool"))

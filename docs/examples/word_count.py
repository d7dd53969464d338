"""A first plugin: one tool, which needs no approval because it only reads."""

from dsh_acp import TOOLS, Context, plugin, tool


@tool(kind="read")
async def word_count(text: str) -> int:
    """Count the words in a text."""
    return len(text.split())


@plugin(inject=[TOOLS])
def apply(ctx: Context) -> None:
    ctx[TOOLS].register(word_count)  # undone when the plugin unloads

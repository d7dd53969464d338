"""Adds to the page of `dsh web`: a panel with a route behind it, and a view for a tool's result."""

import json
from pathlib import Path

from dsh_acp import TOOLS, WEB_PLUGINS, Call, Context, WebPlugin, plugin, tool


def largest(folder: str) -> dict[str, int]:
    sizes = {path.name: path.stat().st_size for path in Path(folder).iterdir() if path.is_file()}
    return dict(sorted(sizes.items(), key=lambda item: -item[1])[:10])


@tool(read_only=True)
async def largest_files(call: Call) -> str:
    """List the largest files at the top of the project, with their bytes."""
    return json.dumps(largest(call.agent.workspace.cwd))


@plugin(inject=[TOOLS, WEB_PLUGINS])
def apply(ctx: Context) -> None:
    async def sizes(params: dict[str, str]) -> dict[str, int]:
        return largest(params["cwd"])

    ctx[TOOLS].register(largest_files)
    ctx[WEB_PLUGINS].register(WebPlugin("sizes", Path(__file__).with_suffix(".js"), {"sizes": sizes}))

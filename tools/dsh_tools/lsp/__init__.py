"""The tool `lsp`, and the errors that an edit brings. With no server configured, it imports and offers nothing."""

from __future__ import annotations

from dsh_acp.agent.events import POST_EXECUTE
from dsh_acp.agent.tools import TOOLS
from dsh_acp.errors import UsageError
from dsh_acp.kernel import Context, plugin
from dsh_acp.seams.documents import DOCUMENTS
from dsh_acp.seams.fs import FS
from dsh_acp.seams.subprocess import SUBPROCESS

from .config import LspConfig


@plugin(inject=[TOOLS], uses=[DOCUMENTS, FS, SUBPROCESS], config=LspConfig)
def apply(ctx: Context, config: LspConfig) -> None:
    for name, server in config.servers.items():
        if not (server.command.strip() and server.extensions):
            raise UsageError(f"servers.{name} needs a command, and extensions such as [.py].")
    if config.servers:
        from .new_errors import error_reporter
        from .pool import Pool
        from .queries import lsp_tool

        pool = Pool(ctx, config)
        ctx[TOOLS].register(lsp_tool(pool, config))
        ctx.on(POST_EXECUTE, error_reporter(pool, config.edit_timeout_ms / 1000))

"""Serves the `_dsh/` methods that the thread view needs beyond ACP."""

from __future__ import annotations

from collections.abc import Callable

import anyio

from dsh_acp.errors import UsageError
from dsh_acp.host.sessions import HOST
from dsh_acp.kernel import Context
from dsh_acp.seams.subprocess import SUBPROCESS
from dsh_acp.text.encoding import Json, to_json
from dsh_acp.wire.jsonrpc import Handler
from dsh_acp.wire.params import field, items
from dsh_acp.workspace.mentions import FileList

from .session import OpenSession
from .view import ViewPresenter

MAX_FILES_OFFERED = 30
MAX_SAVED = 2**16  # bytes of JSON that a page may save
SAVED = "The user saved this in the page:\n"


class Extensions:
    """Answers one client."""

    def __init__(self, ctx: Context, session_for: Callable[[Json], OpenSession]) -> None:
        self._ctx = ctx
        self._session_for = session_for
        self._files = FileList()
        self.handlers: dict[str, Handler] = {
            "_dsh/earlier": self.earlier,
            "_dsh/changes": self.changes,
            "_dsh/withdraw": self.withdraw,
            "_dsh/markdown": self.markdown,
            "_dsh/files": self.files,
            "_dsh/save": self.save,
            "_dsh/activity": self.activity,
        }

    async def earlier(self, params: Json) -> Json:
        return self._presenter(params).earlier()

    async def changes(self, params: Json) -> Json:
        return self._presenter(params).changes(field(params, "callId", str))

    async def withdraw(self, params: Json) -> None:
        await self._session_for(params).attachment.withdraw(field(params, "itemId", str))

    async def markdown(self, params: Json) -> Json:
        texts = items(params, "texts", str)

        def render() -> list[list[str]]:
            from dsh_acp.wire.markdown import render_blocks

            return [render_blocks(text) for text in texts]

        return {"blocks": await anyio.to_thread.run_sync(render)}

    async def files(self, params: Json) -> Json:
        world = self._ctx.get(SUBPROCESS)
        cwd = field(params, "cwd", str)
        typed = field(params, "query", str, "")
        return {"paths": await self._files.matching(world, cwd, typed, MAX_FILES_OFFERED) if world else []}

    async def save(self, params: Json) -> None:
        value = to_json(params.get("value"))
        if len(value) > MAX_SAVED:
            raise UsageError(f"A page may save up to {MAX_SAVED:,} bytes.")
        await self._session_for(params).attachment.answer_call(field(params, "callId", str), SAVED + value.decode())

    async def activity(self, params: Json) -> Json:
        return {"sessions": await self._ctx[HOST].activity()}

    def _presenter(self, params: Json) -> ViewPresenter:
        presenter = self._session_for(params).presenter
        assert isinstance(presenter, ViewPresenter)
        return presenter

"""Takes a second look when a search finds nothing, so that what it passed over does not look absent."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio

from dsh_acp.agent.tools import Call
from dsh_acp.errors import ToolError
from dsh_acp.seams.documents import Location
from dsh_acp.seams.fs import FS
from dsh_acp.text.lookalikes import any_lookalike

from .engine import Engine, Query
from .grep import Grep, shown_path

TIMEOUT = 3  # seconds
MAX_NAMED = 5
MAX_FOLDERS = 200  # that are checked for being links


class SecondLook:
    """Words what else a search of one place would have found."""

    def __init__(self, call: Call, place: Location, glob: str, query: Query | None, *, is_folder: bool) -> None:
        self._call = call
        self._place = place
        self._glob = glob
        self._query = query
        self._is_folder = is_folder

    async def notes(self) -> str:
        looks: list[Callable[[], Awaitable[str]]] = [self._lookalikes]
        if self._is_folder:
            looks += [self._links, self._ignored if self._query else self._ignored_or_folders]
        notes = []
        with anyio.move_on_after(TIMEOUT) as limit:
            for look in looks:
                with suppress(OSError, ValueError, ToolError):
                    notes.append(await look())
        if limit.cancelled_caught:
            notes.append("Links, and files that are ignored by git, were not searched.")
        return "".join(f" {note}" for note in notes if note)

    async def _lookalikes(self) -> str:
        query = self._query
        if query is None or (regex := any_lookalike(query.regex)) == query.regex:
            return ""
        names = await self._find(self._glob, query._replace(regex=regex))
        return names and f"But text with other spaces, quotes, dashes or accents matches in {names}."

    async def _links(self) -> str:
        """Look at the folder that the glob names at its start, and at the folders in that."""
        fs = self._call.ctx[FS]
        start = re.sub(r"[^/]*([*?{].*)?$", "", self._glob, count=1).strip("/")
        if ".." in start:
            return ""
        folder = posixpath.join(self._place.real, start).rstrip("/") or "/"
        if await fs.resolve(folder) != folder:
            links = [start]
        else:
            inner = [name[:-1] for name in await fs.list(folder) if name.endswith("/")][:MAX_FOLDERS]
            paths = {posixpath.join(start, name): posixpath.join(folder, name) for name in inner}
            links = [name for name, path in paths.items() if await fs.resolve(path) != path]
        return f"Links are not followed: to search {self._named(links)}, give it as path." if links else ""

    async def _ignored(self) -> str:
        names = await self._find(self._glob, self._query, with_ignored=True)
        return names and f"But files that are ignored by git do, such as {names}. Give their folder or name as path."

    async def _ignored_or_folders(self) -> str:
        inside = f"{self._glob}/**" if "/" in self._glob else f"**/{self._glob}/**"
        if names := await self._find(inside, None):
            return f"A folder does, which holds {names}. Add /** to list its files."
        return await self._ignored()

    async def _find(self, glob: str, query: Query | None, *, with_ignored: bool = False) -> str:
        if query is None:
            engine = Engine(self._call, self._place.real, with_ignored=with_ignored)
            files, _ = await engine.files(glob, None, MAX_NAMED)
            return self._named(files)
        search = Grep(self._call, self._place, query, is_folder=self._is_folder, with_ignored=with_ignored)
        await search.find_files(glob, 0)
        return ", ".join((await search.files(0, with_counts=False))[:MAX_NAMED])

    def _named(self, files: list[str]) -> str:
        return ", ".join(shown_path(self._call, self._place.path, file) for file in files[:MAX_NAMED])

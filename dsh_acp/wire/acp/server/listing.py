"""Answers `session/list`, a page at a time."""

from __future__ import annotations

import posixpath
from bisect import bisect_left

import anyio

from dsh_acp.errors import UsageError
from dsh_acp.host.sessions import Host
from dsh_acp.seams.store import Summary
from dsh_acp.session.log import iso_time
from dsh_acp.text.encoding import Json

PAGE = 50  # sessions in one answer to `session/list`
FRESH_FOR = 10  # seconds in which later pages are cut from the list that the first was


class SessionPages:
    """Keeps one client's place cheap: the store is listed for the first page, and not for each."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._oldest_first: list[Summary] = []
        self._cwd = ""
        self._stale_at = 0.0

    def forget(self) -> None:
        self._stale_at = 0

    async def page(self, cwd: str, cursor: str) -> Json:
        """A cursor names the last session seen, so those that come or go between pages shift nothing."""
        time, _, last = cursor.partition(":")
        if cursor and not (time.isdecimal() and last):
            raise UsageError("cursor must be the nextCursor of an earlier answer.")
        if not cursor or cwd != self._cwd or anyio.current_time() > self._stale_at:
            await self._list(cwd)
        end = bisect_left(self._oldest_first, (int(time), last), key=_place) if cursor else len(self._oldest_first)
        page = self._oldest_first[max(end - PAGE, 0) : end][::-1]
        shown = [{"sessionId": s.id, "cwd": s.cwd, "title": s.title, "updatedAt": iso_time(s.updated_at)} for s in page]
        more = {"nextCursor": f"{page[-1].updated_at}:{page[-1].id}"} if end > PAGE else {}
        return {"sessions": shown, **more}

    async def _list(self, cwd: str) -> None:
        found = await self._host.list()
        folders = {each.cwd for each in found if each.cwd}
        wanted = {each for each in folders if not cwd or posixpath.normpath(each) == posixpath.normpath(cwd)}
        self._oldest_first = sorted((each for each in found if each.cwd in wanted), key=_place)
        self._cwd = cwd
        self._stale_at = anyio.current_time() + FRESH_FOR


def _place(summary: Summary) -> tuple[int, str]:
    return summary.updated_at, summary.id

"""Search engines for the web."""

from __future__ import annotations

from typing import NamedTuple, Protocol

from dsh_acp.kernel import Key, Registry


class WebResult(NamedTuple):
    """Describes one page that a search found."""

    title: str
    url: str
    snippet: str


class SearchEngine(Protocol):
    """Answers queries, or raises `ToolError` with the cause."""

    @property
    def name(self) -> str: ...

    async def search(self, query: str, count: int) -> list[WebResult]:
        """Return at most `count` results, the best first."""


SEARCH_ENGINES = Key[Registry[SearchEngine]]("search-engines", "The engines behind `web_search`. The last is used.")

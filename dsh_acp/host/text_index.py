"""Finds the stored sessions whose text holds a word. Each session's text is cached, so a search opens no log."""

from __future__ import annotations

import os
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import suppress
from pathlib import Path

import anyio
import zstandard

from dsh_acp.cache import SESSION_CACHES, read_cached_bytes, write_cached_bytes
from dsh_acp.errors import DshError, StoreError
from dsh_acp.seams.store import Store, Summary
from dsh_acp.session.log import Session, now
from dsh_acp.version import __version__

BATCH = 200  # sessions that a thread searches at once
SETTLED = 2000  # milliseconds after which no further write can have a log's time of change


class TextIndex:
    """Searches one kind of text, which `text_of` makes from a log."""

    def __init__(self, store: Store, home: Path, kind: str, text_of: Callable[[Session], str]) -> None:
        self._store = store
        self._folder = home / SESSION_CACHES / kind
        self._text_of = text_of
        self.searched = 0
        self.failures: list[DshError] = []  # a damaged log hides no other

    async def search(self, summaries: Sequence[Summary], words: Sequence[str]) -> AsyncGenerator[tuple[Summary, str]]:
        """Yield, in their order, the sessions that hold any of the casefolded words, each with its text."""
        for start in range(0, len(summaries), BATCH):
            batch = summaries[start : start + BATCH]
            found = await anyio.to_thread.run_sync(self._search_cached, batch, words)
            for summary, text in zip(batch, found, strict=True):
                try:
                    matching = _if_matching(await self._read(summary), words) if text is None else text
                except DshError as error:
                    self.failures.append(error)
                    continue
                self.searched += 1
                if matching:
                    yield summary, matching

    def prune(self, stored: Sequence[Summary]) -> None:
        """Forget the sessions that were deleted behind our back."""
        with suppress(OSError):
            for name in set(os.listdir(self._folder)).difference(summary.id for summary in stored):
                (self._folder / name).unlink()

    def _search_cached(self, summaries: Sequence[Summary], words: Sequence[str]) -> list[str | None]:
        """Return for each session its text if that matches, an empty one if not, and None if none is cached."""
        decompress = zstandard.ZstdDecompressor().decompress
        cached = (read_cached_bytes(f"{self._folder}/{each.id}", _version(each)) for each in summaries)
        return [_if_matching(decompress(data).decode(), words) if data else None for data in cached]

    async def _read(self, summary: Summary) -> str:
        is_settled = now() - summary.updated_at > SETTLED
        session = await self._store.read(summary.id)

        def make() -> str:
            try:
                data = self._text_of(session).encode(errors="replace")
            except (LookupError, AttributeError, TypeError):
                raise StoreError(f"The log of session {summary.id} is damaged, and was left as it is.") from None
            if is_settled:
                write_cached_bytes(self._folder / summary.id, _version(summary), zstandard.compress(data, 1))
            return data.decode()

        return await anyio.to_thread.run_sync(make)


def _if_matching(text: str, words: Sequence[str]) -> str:
    folded = text.casefold()
    return text if any(word in folded for word in words) else ""


def _version(summary: Summary) -> str:
    return f"{__version__} {summary.updated_at}"

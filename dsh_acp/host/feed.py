"""Delivers updates to one client at its own pace, so that a slow client slows nobody else."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Awaitable, Callable

from dsh_acp.kernel import Signal

from .view import Chunk, Snapshot, Update

MAX_QUEUED = 2000  # updates; past this they are dropped, and a new snapshot takes their place
MAX_CHUNK = 2**14  # characters up to which neighbouring chunks are joined
Reader = Callable[[], Update]
log = logging.getLogger("dsh")


class Feed:
    """Queues updates, and passes them to `show` one at a time."""

    def __init__(
        self, show: Callable[[Update], Awaitable[object]], snapshot: Callable[[], Awaitable[Snapshot]]
    ) -> None:
        self._show = show
        self._snapshot = snapshot
        self._queue: deque[Update | Reader] = deque()
        self._readers: set[Reader] = set()  # those in the queue
        self._behind = True  # the client needs a snapshot, so nothing is queued
        self._added = 1  # the first snapshot counts
        self._shown = 0
        self._ended = False
        self.started = False
        self._filled = Signal()
        self._advanced = Signal()

    def add(self, update: Update) -> None:
        last = self._queue[-1] if self._queue else None
        if isinstance(update, Chunk) and isinstance(last, Chunk) and _can_join(last, update):
            self._queue[-1] = last._replace(text=last.text + update.text)
        else:
            self._enqueue(update)

    def refresh(self, read: Reader) -> None:
        """Queue state that is read when its turn comes, so that many changes in a row cost one update."""
        if read not in self._readers and not self._behind:
            self._readers.add(read)
            self._enqueue(read)

    async def start(self) -> None:
        """Show the first snapshot."""
        await self._show_snapshot()
        self.started = True
        self._advanced.notify()

    async def run(self) -> None:
        try:
            while True:
                await self._filled.until(lambda: self._queue or self._behind)
                await (self._show_snapshot() if self._behind else self._show_next())
                self._advanced.notify()
        finally:
            self._ended = True
            self._advanced.notify()

    async def caught_up(self) -> None:
        """Wait until the client has been shown all that has happened so far."""
        added = self._added
        await self._advanced.until(lambda: self._shown >= added or self._ended)

    def _enqueue(self, entry: Update | Reader) -> None:
        self._added += 1
        if len(self._queue) >= MAX_QUEUED:
            self._behind = True
            self._queue.clear()
            self._readers.clear()
        if not self._behind:
            self._queue.append(entry)
        self._filled.notify()

    async def _show_snapshot(self) -> None:
        snapshot = await self._snapshot()  # it is true at the moment that it returns
        self._behind = False
        covered = self._added
        await self._show(snapshot)
        self._shown = covered

    async def _show_next(self) -> None:
        entry = self._queue.popleft()
        try:
            if callable(entry):
                self._readers.remove(entry)
                entry = entry()
            await self._show(entry)
        except Exception:  # one update that a face cannot show must not end its view
            log.exception("An update could not be shown")
        self._shown += 1


def _can_join(first: Chunk, second: Chunk) -> bool:
    return first.id == second.id and first.field == second.field and len(first.text) < MAX_CHUNK

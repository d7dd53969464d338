"""Turns a file's records into the states around each change, from the log and the snapshots."""

from __future__ import annotations

import stat
from collections.abc import AsyncIterator
from itertools import islice
from typing import NamedTuple

import anyio

from dsh_acp.session.events import FileChanged
from dsh_acp.session.log import Session
from dsh_acp.session.versions import Versions
from dsh_acp.workspace.git import GitError
from dsh_acp.workspace.transitions import Conflict, State, Transition

from .ledger import Entries, Record
from .watcher import Watcher

BATCH = 100  # files whose blobs are read by one process


class Step(NamedTuple):
    """Holds the states around a change."""

    before: State | None
    written: State | None
    saved: State | None  # by the editor, perhaps with typing or through a formatter

    @property
    def results(self) -> tuple[State | None, ...]:
        """What the save added may be typing, and is kept where it can be. Mere spacing is a formatter's."""
        if self.written and self.saved and _unspaced(self.written) != _unspaced(self.saved):
            return (self.written, self.saved)
        return (self.saved,)


class FileStory:
    """Holds the changes of one file, oldest first."""

    def __init__(self, records: list[Record], versions: Versions, blobs: dict[str, bytes]) -> None:
        self.records = records
        self.file = records[-1].file
        self.path = records[-1].path
        self._versions = versions
        self._blobs = blobs
        edits = [record.change for record in records if isinstance(record.change, FileChanged)]
        self.encoding = edits[-1].encoding if edits else "utf-8"

    def steps(self) -> list[Step]:
        """Join the changes between which nobody else touched the file. Raises `Conflict` if a blob is gone."""
        runs: list[tuple[FileChanged | Entries, FileChanged | Entries]] = []
        for record in self.records:
            if runs and _continues(runs[-1][1], record.change):
                runs[-1] = (runs[-1][0], record.change)
            else:
                runs.append((record.change, record.change))
        return [Step(self._before(first), *self._results(last)) for first, last in runs]

    def backward(self) -> list[Transition]:
        return [Transition(step.results, step.before) for step in reversed(self.steps())]

    def forward(self) -> list[Transition]:
        return [Transition((step.before,), step.results[0]) for step in self.steps()]

    def _before(self, change: FileChanged | Entries) -> State | None:
        if isinstance(change, Entries):
            return self._from_store(change.before)
        state = self._from_log(change.before)
        if state and change.raw:
            data = self._versions.text(change.raw).encode(change.encoding)
            return State(state.text, data, change.mode and stat.S_IFREG | change.mode)
        return state

    def _results(self, change: FileChanged | Entries) -> tuple[State | None, State | None]:
        if isinstance(change, Entries):
            after = self._from_store(change.after)
            return after, after
        return self._from_log(change.written), self._from_log(change.written and (change.after or change.written))

    def _from_log(self, version: str | None) -> State | None:
        return State(self._versions.text(version)) if version else None

    def _from_store(self, entry: str | None) -> State | None:
        if entry is None:
            return None
        mode, blob = entry.split()
        if blob not in self._blobs:
            raise Conflict("its snapshot is no longer kept")
        return State.of(self._blobs[blob], int(mode, 8), self.encoding)


async def stories(watcher: Watcher, session: Session, files: list[list[Record]]) -> AsyncIterator[FileStory]:
    """Load a few files at a time, so that memory does not grow with their number."""
    remaining = iter(files)
    while batch := list(islice(remaining, BATCH)):
        wanted: dict[str, set[str]] = {}
        for change in (record.change for records in batch for record in records):
            if isinstance(change, Entries):
                entries = filter(None, (change.before, change.after))
                wanted.setdefault(change.root, set()).update(entry.split()[1] for entry in entries)
        blobs: dict[str, bytes] = {}
        for root, names in wanted.items():
            try:
                blobs |= await anyio.to_thread.run_sync(watcher.store(root).read, list(names))
            except GitError as error:
                raise GitError(f"The snapshots cannot be read: {error}. Try again.") from None
        for records in batch:
            yield FileStory(records, session.fold(Versions), blobs)


def _continues(first: FileChanged | Entries, second: FileChanged | Entries) -> bool:
    if isinstance(first, FileChanged) and isinstance(second, FileChanged):
        return first.written == first.after == second.before and not second.raw
    return isinstance(first, Entries) and isinstance(second, Entries) and first.after == second.before


def _unspaced(state: State) -> str:
    return "".join((state.text or "").split())

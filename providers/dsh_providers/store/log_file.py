"""Reads and extends the file of one log."""

from __future__ import annotations

import asyncio
import fcntl
import os
import threading
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TypeVar

import anyio

from dsh_acp.errors import StoreError
from dsh_acp.home import write_private
from dsh_acp.seams.store import event_from, in_use, session_from, writer_closed
from dsh_acp.session.log import Event, Session, now
from dsh_acp.text.encoding import Json, to_json

from .frames import COMPRESSED, PLAIN, Damaged, Records, encode

T = TypeVar("T")

WORTH_CACHING = 1000  # events that a shortcut lacks
HEAD_START = 0.001  # seconds
_WRITERS = ThreadPoolExecutor(16, "log")


class Reading(NamedTuple):
    """Holds what was found in a file."""

    session: Session
    data: bytes
    end: int  # of the sound records
    cached: int  # how many of the events came from a shortcut


class FileWriter:
    """Holds the lock of a log, and appends to it."""

    def __init__(self, path: Path, header: Json | None, shortcut: Path | None = None) -> None:
        self._path = path
        self._header = header  # of a log that has yet to be created
        self._shortcut = shortcut
        self._lock: int | None = None
        self._end = 0  # of what is durable
        self._checksum = 0  # of that
        self._length = 0  # its events
        self._cached = 0  # how many of them the shortcut holds
        self._closed = False

    def lock(self) -> None:
        """The kernel drops the lock with the process, so a dead writer leaves none behind."""
        if self._lock is None:
            descriptor = os.open(self._path.with_name("lock"), os.O_RDWR | os.O_CREAT, 0o600)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                os.close(descriptor)
                raise in_use(self._path.parent.name) if isinstance(error, BlockingIOError) else error from None
            self._lock = descriptor

    def resume(self) -> Session:
        self.lock()
        session, data, self._end, self._cached = read_log(self._path, self._shortcut)
        self._checksum = zlib.crc32(memoryview(data)[: self._end])
        self._length = len(session.entries)
        if torn := data[self._end :]:
            write_private(self._path.with_name(f"torn-{now()}"), torn)
            os.truncate(self._path, self._end)
        return session

    async def append(self, events: Sequence[Event]) -> None:
        if self._closed:  # another writer may have gone on, and would be cut off
            raise writer_closed(self._path.parent.name)
        # Other tasks should run while the disk works, so the thread gets the interpreter until it has only to wait.
        written = threading.Event()
        with failing_to(f"write {self._path}"), anyio.CancelScope(shield=True):
            durable = asyncio.get_running_loop().run_in_executor(_WRITERS, self._append, events, written.set)
            written.wait(HEAD_START)
            await durable

    def update_shortcut(self, session: Session) -> None:
        """Cache the session, if it is all stored and has grown enough."""
        if self._shortcut and self._length == len(session.entries) >= self._cached + WORTH_CACHING:
            from .shortcut import Shortcut, write_shortcut

            self._cached = self._length
            write_shortcut(self._shortcut, Shortcut(session, self._end, self._checksum))

    async def close(self) -> None:
        self._closed = True
        self.unlock()

    def unlock(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def _append(self, events: Sequence[Event], before_sync: Callable[[], object]) -> None:
        records = [*filter(None, [self._header]), *(event._asdict() for event in events)]
        data = encode(self._path.name, b"".join(to_json(record) + b"\n" for record in records))
        if self._header:
            self._create(data)
        else:
            _write_at(self._path, self._end, data, before_sync)
        self._header = None
        self._end += len(data)
        self._checksum = zlib.crc32(data, self._checksum)
        self._length += len(events)

    def _create(self, data: bytes) -> None:
        folder = self._path.parent
        for each in (folder.parent, folder):
            each.mkdir(mode=0o700, exist_ok=True)
        if self._lock is None:
            self.lock()
            if log_in(folder):
                self.unlock()
                raise in_use(folder.name)
        draft = folder / "draft"
        draft.touch(0o600)
        _write_at(draft, 0, data)
        draft.replace(self._path)
        for each in (folder, folder.parent):
            descriptor = os.open(each, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def log_in(folder: Path) -> Path | None:
    return next((folder / name for name in (COMPRESSED, PLAIN) if os.path.isfile(folder / name)), None)


def _write_at(path: Path, offset: int, data: bytes, before_sync: Callable[[], object] = lambda: None) -> None:
    with open(path, "r+b", buffering=0) as file:
        if file.seek(0, os.SEEK_END) > offset:  # what a failed write left behind
            file.seek(file.truncate(offset))
        rest = memoryview(data)
        while rest:
            rest = rest[file.write(rest) :]
        before_sync()
        os.fsync(file.fileno())


def read_log(path: Path, shortcut_path: Path | None) -> Reading:
    data = path.read_bytes()
    shortcut = None
    if shortcut_path and os.path.exists(shortcut_path):
        from .shortcut import read_shortcut

        shortcut = read_shortcut(shortcut_path, data)
    records = Records(path.name, data, shortcut.end if shortcut else 0)
    try:
        session = shortcut.session if shortcut else session_from(records, str(path))
        cached = len(session.entries) if shortcut else 0
        for record in records if shortcut else ():
            session.entries.append(event_from(record))
    except (KeyError, TypeError):
        return read_log(path, None)  # which words the error
    except Damaged as where:
        raise StoreError(f"{path} is damaged {where}, and was left as it is. Restore it from a backup.") from None
    if session.id != path.parent.name:
        raise StoreError(f"{path} holds the session {session.id}. Give its folder that name.")
    return Reading(session, data, records.end, cached)


async def in_thread(action: Callable[[], T], what: str) -> T:
    with failing_to(what):
        return await anyio.to_thread.run_sync(action)


@contextmanager
def failing_to(what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(f"Cannot {what}: {error.strerror}. The session goes on once that is mended.") from None

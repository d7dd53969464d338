"""Session logs as files under `$DSH_HOME/sessions`."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, TypeVar

import anyio

from dsh_acp.errors import SessionNotFound, StoreError
from dsh_acp.home import HOME, write_private
from dsh_acp.kernel import Config, Context, plugin
from dsh_acp.seams.store import STORE, Summary, in_use, session_from, writer_closed
from dsh_acp.session.folds import Title
from dsh_acp.session.log import Event, Session, is_session_id, now
from dsh_acp.text.encoding import Json, to_json

from .frames import COMPRESSED, PLAIN, Damaged, Records, encode, first_records

T = TypeVar("T")


class JsonlConfig(Config):
    compression: Literal["zstd", "none"] = "zstd"


class FileWriter:
    def __init__(self, path: Path, header: Json | None) -> None:
        self._path, self._header = path, header  # the header of a log that has yet to be created
        self._lock: int | None = None
        self._end = 0  # of what is durable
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
        session, self._end, torn = _read(self._path)
        if torn:
            write_private(self._path.with_name(f"torn-{now()}"), torn)
            os.truncate(self._path, self._end)
        return session

    async def append(self, events: Sequence[Event]) -> None:
        if self._closed:  # another writer may have gone on, and would be cut off
            raise writer_closed(self._path.parent.name)
        await _in_thread(lambda: self._append(events), f"write {self._path}")

    async def close(self) -> None:
        self._closed = True
        self.unlock()

    def unlock(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def _append(self, events: Sequence[Event]) -> None:
        records = [*filter(None, [self._header]), *(event._asdict() for event in events)]
        data = encode(self._path.name, b"".join(to_json(record) + b"\n" for record in records))
        if self._header:
            self._create(data)
        else:
            _write_at(self._path, self._end, data)
        self._end, self._header = self._end + len(data), None

    def _create(self, data: bytes) -> None:
        folder = self._path.parent
        for each in (folder.parent, folder):
            each.mkdir(mode=0o700, exist_ok=True)
        if self._lock is None:
            self.lock()
            if _log_in(folder):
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


class FileStore:
    def __init__(self, root: Path, name: str) -> None:
        self._root, self._name = root, name

    def create(self, header: Json) -> FileWriter:
        return FileWriter(self._root / header["id"] / self._name, header)

    async def open(self, session_id: str) -> tuple[Session, FileWriter]:
        writer = FileWriter(self._find(session_id), None)
        try:
            return await _in_thread(writer.resume, f"open session {session_id}"), writer
        except BaseException:
            writer.unlock()
            raise

    async def read(self, session_id: str) -> Session:
        path = self._find(session_id)
        return (await _in_thread(lambda: _read(path), f"read {path}"))[0]

    async def list(self) -> list[Summary]:
        def scan() -> list[Summary]:
            logs = filter(None, map(_log_in, self._root.iterdir() if self._root.exists() else ()))
            return sorted(filter(None, map(_summary, logs)), key=lambda each: (each.updated_at, each.id), reverse=True)

        return await _in_thread(scan, f"list {self._root}")

    async def delete(self, session_id: str) -> None:
        import shutil

        path = self._find(session_id)
        writer = FileWriter(path, None)
        try:
            await _in_thread(writer.lock, f"lock {path}")
            await _in_thread(lambda: shutil.rmtree(path.parent), f"delete {path}")
        finally:
            writer.unlock()

    def _find(self, session_id: str) -> Path:
        if is_session_id(session_id) and (path := _log_in(self._root / session_id)):
            return path
        raise SessionNotFound(session_id)


def _log_in(folder: Path) -> Path | None:
    return next((folder / name for name in (COMPRESSED, PLAIN) if os.path.isfile(folder / name)), None)


def _write_at(path: Path, offset: int, data: bytes) -> None:
    with open(path, "r+b", buffering=0) as file:
        if file.seek(0, os.SEEK_END) > offset:  # what a failed write left behind
            file.seek(file.truncate(offset))
        rest = memoryview(data)
        while rest:
            rest = rest[file.write(rest) :]
        os.fsync(file.fileno())


def _read(path: Path) -> tuple[Session, int, bytes]:
    data = path.read_bytes()
    records = Records(path.name, data)
    try:
        session = session_from(records, str(path))
    except Damaged as where:
        raise StoreError(f"{path} is damaged {where}, and was left as it is. Restore it from a backup.") from None
    if session.id != path.parent.name:
        raise StoreError(f"{path} holds the session {session.id}. Give its folder that name.")
    return session, records.end, data[records.end :]


def _summary(path: Path) -> Summary | None:
    header, title = Json(), Title()
    try:
        with path.open("rb") as file:
            updated = os.fstat(file.fileno()).st_mtime_ns // 10**6
            records = first_records(path.name, file)
            header = dict(next(records))
            while not title.text:
                title.apply(Event(**next(records)))
    except OSError:
        return None
    except (ValueError, TypeError, KeyError, StopIteration):
        pass
    return Summary(path.parent.name, header.get("cwd", ""), title.text or "Untitled", updated, header.get("parent"))


async def _in_thread(action: Callable[[], T], what: str) -> T:
    try:
        return await anyio.to_thread.run_sync(action)
    except OSError as error:
        raise StoreError(f"Cannot {what}: {error.strerror}. The session goes on once that is mended.") from None


@plugin(inject=[HOME], config=JsonlConfig)
def apply(ctx: Context, config: JsonlConfig) -> None:
    ctx.provide(STORE, FileStore(ctx[HOME] / "sessions", PLAIN if config.compression == "none" else COMPRESSED))

"""Session logs in PostgreSQL, for sharing between machines."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import field
from fnmatch import fnmatchcase
from typing import Any

import anyio

from dsh_acp.errors import SessionNotFound, StoreError, UsageError
from dsh_acp.kernel import Config, Context, plugin
from dsh_acp.seams.store import STORE, Summary, in_use, session_from, writer_closed
from dsh_acp.session.folds import Title
from dsh_acp.session.log import Event, Session, is_session_id
from dsh_acp.text.encoding import Json, to_json

from .database import Database

CREATE = "INSERT INTO dsh_sessions VALUES (%(id)s, %(header)s, %(title)s, %(end)s, %(time)s) RETURNING id"
EXTEND = """
    UPDATE dsh_sessions SET title = %(title)s, length = %(end)s, updated_at = %(time)s WHERE id = %(id)s RETURNING id
"""
# One statement, and so one transaction and one round trip.
APPEND = """
    WITH session AS ({}) INSERT INTO dsh_events
    SELECT id, %(start)s + number - 1, record
    FROM session, unnest(%(records)b::text[]) WITH ORDINALITY AS added (record, number)
    RETURNING seq
"""


class PostgresConfig(Config):
    dsn: str = ""  # else `$DSH_POSTGRES_DSN`
    folders: dict[str, str] = field(default_factory=dict)  # a pattern for another machine's folder, and ours for it


class PostgresWriter:
    def __init__(self, database: Database, session_id: str, on_close: Callable[[PostgresWriter], None]) -> None:
        self._database = database
        self._id = session_id
        self._on_close = on_close
        self.header = ""
        self._title = Title()
        self._exists = False
        self._length = 0  # as the server has confirmed
        self._tried = False  # to write, so what is found there may be ours
        self._closed = False

    async def resume(self) -> Session:
        async def load() -> tuple[str, list[str]] | None:
            await self._lock()
            return await _load(self._database, self._id)

        session = await _parse(self._id, await self._database.run(f"open session {self._id}", load))
        self.header = _text(session.header)
        self._title.text = session.fold(Title).text
        self._exists = True
        self._length = len(session.entries)
        return session

    async def append(self, events: Sequence[Event]) -> None:
        if self._closed:
            raise writer_closed(self._id)
        records = [_text(event._asdict()) for event in events]
        for event in events:
            self._title.apply(event)
        time = events[-1].time if events else json.loads(self.header)["createdAt"]
        row = {"id": self._id, "header": self.header, "title": _text(self._title.text), "time": time}

        async def write() -> None:
            landed = 0 if self._database.locked else await self._lock_again(records)
            if self._exists and landed == len(records):
                return
            self._tried = True
            span = {"start": self._length + landed, "end": self._length + len(records), "records": records[landed:]}
            added = await self._database.query(APPEND.format(EXTEND if self._exists else CREATE), row | span)
            if len(added) < len(records) - landed:
                raise self._overtaken()

        await self._database.run(f"write session {self._id}", write)
        self._exists = True
        self._length = self._length + len(records)

    async def delete(self) -> None:
        async def remove() -> list[Any]:
            await self._lock()
            return await self._database.query("DELETE FROM dsh_sessions WHERE id = %s RETURNING id", [self._id])

        if not await self._database.run(f"delete session {self._id}", remove):
            raise SessionNotFound(self._id)

    async def close(self) -> None:
        self._closed = True
        self._database.close()
        self._on_close(self)

    async def _lock(self) -> None:
        if not await self._database.lock(self._id):
            raise in_use(self._id, await self._database.holder_of(self._id))

    async def _lock_again(self, records: list[str]) -> int:
        """Returns how many of the records are stored already, by a commit whose answer was lost."""
        await self._lock()
        found = await _load(self._database, self._id, self._length)
        if not self._exists and found is None:
            return 0
        if not (self._exists or self._tried):
            raise in_use(self._id)
        if found is None or _text(json.loads(found[0])) != self.header or found[1] != records[: len(found[1])]:
            raise self._overtaken()
        self._exists = True
        return len(found[1])

    def _overtaken(self) -> StoreError:
        return StoreError(
            f"Session {self._id} was continued or deleted elsewhere while this process had lost its lock, so nothing "
            "was written. Fork it to keep what is here, or open it again."
        )


class PostgresStore:
    def __init__(self, config: PostgresConfig) -> None:
        self._dsn = config.dsn
        self._reader = Database(config.dsn)
        self._folders = {there.rstrip("/") or "/": _folder(here) for there, here in config.folders.items()}
        self._writers: set[PostgresWriter] = set()

    def create(self, header: Json) -> PostgresWriter:
        writer = self._writer(header["id"])
        writer.header = _text(header)
        return writer

    async def open(self, session_id: str) -> tuple[Session, PostgresWriter]:
        writer = self._writer(_checked(session_id))
        try:
            return await writer.resume(), writer
        except BaseException:
            await writer.close()
            raise

    async def read(self, session_id: str) -> Session:
        what = f"read session {_checked(session_id)}"
        return await _parse(session_id, await self._reader.run(what, lambda: _load(self._reader, session_id)))

    async def list(self) -> list[Summary]:
        query = 'SELECT id, header, title, updated_at FROM dsh_sessions ORDER BY updated_at DESC, id COLLATE "C" DESC'
        return [
            self._summary(*row) for row in await self._reader.run("list sessions", lambda: self._reader.query(query))
        ]

    async def delete(self, session_id: str) -> None:
        writer = self._writer(_checked(session_id))
        try:
            await writer.delete()
        finally:
            await writer.close()

    async def close(self) -> None:
        self._reader.close()
        for writer in tuple(self._writers):
            await writer.close()

    def _writer(self, session_id: str) -> PostgresWriter:
        self._writers.add(writer := PostgresWriter(Database(self._dsn), session_id, self._writers.discard))
        return writer

    def _summary(self, session_id: str, header: str, title: str, updated_at: int) -> Summary:
        try:
            values = json.loads(header)
            title = json.loads(title)
            cwd = values["cwd"]
            parent = values.get("parent")
        except (ValueError, TypeError, KeyError):
            cwd = ""
            parent = None
            title = ""
        cwd = next((here for there, here in self._folders.items() if fnmatchcase(cwd, there)), cwd)
        return Summary(session_id, cwd, title or "Untitled", updated_at, parent)


async def _load(database: Database, session_id: str, start: int = 0) -> tuple[str, list[str]] | None:
    """Return the header, and the records from `start` on."""
    for header, length in await database.query("SELECT header, length FROM dsh_sessions WHERE id = %s", [session_id]):
        query = "SELECT record FROM dsh_events WHERE session = %s AND seq >= %s AND seq < %s ORDER BY seq"
        records = [record for (record,) in await database.query(query, [session_id, start, length])]
        if start + len(records) != length:
            raise StoreError(f"Session {session_id} in PostgreSQL has lost events. It was left as it is.")
        return header, records
    return None


async def _parse(session_id: str, found: tuple[str, list[str]] | None) -> Session:
    if found is None:
        raise SessionNotFound(session_id)

    header, events = found
    records = map(json.loads, [header, *events])
    return await anyio.to_thread.run_sync(session_from, records, f"Session {session_id} in PostgreSQL")


def _text(value: object) -> str:
    """JSON, which has no raw NUL. It is kept as `text`, since `jsonb` would change it and `json` refuses NaN."""
    return to_json(value).decode()


def _checked(session_id: str) -> str:
    if not is_session_id(session_id):
        raise SessionNotFound(session_id)
    return session_id


def _folder(path: str) -> str:
    if not os.path.isabs(expanded := os.path.expanduser(path)):
        raise UsageError(f"folders: {path!r} must be an absolute path, or start with ~/.")
    return os.path.normpath(expanded)


@plugin(config=PostgresConfig)
def apply(ctx: Context, config: PostgresConfig) -> None:
    store = PostgresStore(config)
    ctx.effect("connections", store.close)
    ctx.provide(STORE, store)

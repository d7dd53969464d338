"""Where session logs are kept."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from dsh_acp.errors import SessionInUse, StoreError
from dsh_acp.kernel import Key
from dsh_acp.session.log import FORMAT_VERSION, Event, Session
from dsh_acp.text.encoding import Json


class Summary(NamedTuple):
    """Describes a stored session in a list."""

    id: str
    cwd: str
    title: str
    updated_at: int  # milliseconds since the epoch
    parent: str | None = None  # set for a subagent's session


class Writer(Protocol):
    """Holds the right to append to one log. There is one for a session, across all processes."""

    async def append(self, events: Sequence[Event]) -> None:
        """Return once the events are durable. After a `StoreError` the caller offers them again, with any newer."""

    async def close(self) -> None:
        """Give up the right. A later `append` raises `StoreError`."""


class Store(Protocol):
    """Keeps logs. Methods raise `SessionNotFound` for an id that names nothing, and `StoreError` for all else."""

    def create(self, header: Json) -> Writer:
        """Return a writer for a new session. Nothing is stored until its first `append`."""

    async def open(self, session_id: str) -> tuple[Session, Writer]: ...

    async def read(self, session_id: str) -> Session:
        """Return the log as it is now, even while another process writes it."""

    async def list(self) -> list[Summary]:
        """Newest first. A damaged log hides no other."""

    async def delete(self, session_id: str) -> None: ...


STORE = Key[Store]("session-store", "Keeps the logs of sessions.")


def session_from(records: Iterable[Json], source: str) -> Session:
    """Build a session from its header and its events, as they are stored."""
    try:
        events = iter(records)
        header = next(events)
        if header["version"] > FORMAT_VERSION:
            raise StoreError(
                f"{source} is in format version {header['version']}, and this dsh reads up to version "
                f"{FORMAT_VERSION}. Upgrade dsh to open it."
            )
        return Session(header, map(event_from, events))
    except (KeyError, TypeError, ValueError, StopIteration):
        raise StoreError(f"{source} is not a session log, or is damaged. It was left as it is.") from None


def event_from(record: Json) -> Event:
    return Event(record["seq"], record["time"], sys.intern(record["type"]), record["data"])


def in_use(session_id: str, holder: str = "") -> SessionInUse:
    named = f" ({holder})" if holder else ""
    return SessionInUse(f"Session {session_id} is open in another dsh process{named}. Close it there, or fork it.")


def writer_closed(session_id: str) -> StoreError:
    return StoreError(f"The log of session {session_id} was closed, so nothing was written. Open it again.")

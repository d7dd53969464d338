"""The append-only log of one conversation."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol, TypeVar

from dsh_acp.errors import SessionClosed
from dsh_acp.text.encoding import Json

from .payload import Payload, payload_of

FORMAT_VERSION = 1


class Event(NamedTuple):
    """Records one thing that happened in a session."""

    seq: int
    time: int  # milliseconds since the epoch
    type: str
    data: Json

    @property
    def payload(self) -> Payload:
        """Return the data as its class from `events.py`."""
        return payload_of(self.type, self.data)


class Fold(Protocol):
    """Derives state from a log, one event at a time. It takes no arguments to build."""

    def apply(self, event: Event) -> None: ...


F = TypeVar("F", bound=Fold)


def now() -> int:
    return time.time_ns() // 1_000_000


def iso_time(milliseconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(milliseconds // 1000)) + f".{milliseconds % 1000:03}Z"


def is_session_id(text: str) -> bool:
    """An id is also a folder's name, so it must never be a path or a pattern."""
    return re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}", text) is not None


def new_header(cwd: str, session_id: str | None = None, **more: str) -> Json:
    return {"version": FORMAT_VERSION, "id": session_id or os.urandom(8).hex(), "createdAt": now(), "cwd": cwd, **more}


class Session:
    """Holds the events of one conversation, and the folds over them."""

    def __init__(self, header: Json, events: Iterable[Event] = ()) -> None:
        self.header = header
        self.id: str = header["id"]
        self.events = list(events)
        self.sealed = False  # no writer would store another event
        self.on_append: Callable[[Event], None] = lambda event: None
        self._folds: dict[type, tuple[Any, int]] = {}

    def log(self, payload: Payload) -> Event:
        """Add an event of a declared type. Its values must not change afterwards."""
        return self._add(payload.type, vars(payload))

    def append(self, type: str, /, **data: object) -> Event:
        """Add an event of any type. Values are JSON data, and must not change afterwards. None is left out."""
        return self._add(type, {key: value for key, value in data.items() if value is not None})

    def fold(self, kind: type[F]) -> F:
        """Return the session's one instance of a fold, brought up to date. Each event is applied to it once."""
        state: F
        state, applied = self._folds.get(kind) or (kind(), 0)
        if applied < len(self.events) or not applied:
            for event in self.events[applied:]:
                state.apply(event)
            self._folds[kind] = (state, len(self.events))
        return state

    def _add(self, type: str, data: Json) -> Event:
        if self.sealed:
            raise SessionClosed(self.id)
        event = Event(len(self.events), now(), type, data)
        self.events.append(event)
        self.on_append(event)
        return event

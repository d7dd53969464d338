"""The append-only log of one conversation."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol, TypeVar

from dsh_acp.text.encoding import Json

FORMAT_VERSION = 1


class Event(NamedTuple):
    seq: int
    time: int  # milliseconds since the epoch
    type: str
    data: Json


class Fold(Protocol):
    """State that is derived from a log, one event at a time. It takes no arguments to build."""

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
    def __init__(self, header: Json, events: Iterable[Event] = ()) -> None:
        self.header = header
        self.id: str = header["id"]
        self.events = list(events)
        self.on_append: Callable[[Event], None] = lambda event: None
        self._folds: dict[type, tuple[Any, int]] = {}

    def append(self, type: str, /, **data: object) -> Event:
        """Add an event. Values are JSON data, and must not change afterwards. None is left out."""
        event = Event(len(self.events), now(), type, {key: value for key, value in data.items() if value is not None})
        self.events.append(event)
        self.on_append(event)
        return event

    def fold(self, kind: type[F]) -> F:
        """The session's one instance of a fold, brought up to date. Each event is applied to it once."""
        state: F
        state, applied = self._folds.get(kind) or (kind(), 0)
        if applied < len(self.events) or not applied:
            for event in self.events[applied:]:
                state.apply(event)
            self._folds[kind] = (state, len(self.events))
        return state

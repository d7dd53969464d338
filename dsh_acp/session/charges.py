"""Finds the requests that a session has paid for, those of its subagents and summaries included."""

from __future__ import annotations

import sys
from array import array
from collections.abc import Iterator
from typing import NamedTuple

from .events import AssistantMessage, HistoryReplaced, SubagentAnswered, SubagentCharged
from .log import Event, Session, TypedFold

REQUESTS = (AssistantMessage, HistoryReplaced, SubagentCharged, SubagentAnswered)
CHARGED = frozenset(kind.type for kind in REQUESTS)
COUNTS = ("input", "output", "cached", "cache_write")


class Charge(NamedTuple):
    """Says what one request used."""

    seq: int
    time: int  # milliseconds since the epoch
    model: str
    usage: dict[str, int] | None  # None if the server did not count


def charge_of(event: Event) -> Charge | None:
    match event.payload:
        case AssistantMessage(finish="cancelled", usage=None):  # servers count only at the end of a reply
            return None
        case HistoryReplaced() as summary if not summary.usage:
            return None
        case AssistantMessage() | HistoryReplaced() | SubagentCharged() | SubagentAnswered() as request:
            return Charge(event.seq, event.time, request.model, request.usage)
    return None


def charges_in(session: Session, since: int = 0) -> list[Charge]:
    return list(filter(None, map(charge_of, session.entries.since(since, CHARGED))))


class Charges(TypedFold, reads=REQUESTS):
    """Lists a log's charges in their order. They lie in columns, since a long session has very many."""

    def __init__(self) -> None:
        self._models: list[str] = []
        self._seqs = array("q")
        self._times = array("q")
        self._counts = {name: array("d") for name in COUNTS}
        self._uncounted: set[int] = set()  # by seq

    def apply(self, event: Event) -> None:
        if charge := charge_of(event):
            self._models.append(sys.intern(charge.model))
            self._seqs.append(charge.seq)
            self._times.append(charge.time)
            for name, column in self._counts.items():
                column.append((charge.usage or {}).get(name, 0))
            if not charge.usage:
                self._uncounted.add(charge.seq)

    def after(self, skipped: int) -> Iterator[Charge]:
        for row in range(skipped, len(self._seqs)):
            seq = self._seqs[row]
            usage = {name: int(column[row]) for name, column in self._counts.items()}
            yield Charge(seq, self._times[row], self._models[row], None if seq in self._uncounted else usage)

"""Finds the requests that a session has paid for, those of its subagents and summaries included."""

from __future__ import annotations

from typing import NamedTuple

from .events import AssistantMessage, HistoryReplaced, SubagentAnswered, SubagentCharged
from .log import Event, Session

REQUESTS = (AssistantMessage, HistoryReplaced, SubagentCharged, SubagentAnswered)
CHARGED = frozenset(kind.type for kind in REQUESTS)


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

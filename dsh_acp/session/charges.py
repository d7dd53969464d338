"""Finds the requests that a session has paid for, those of its subagents and summaries included."""

from __future__ import annotations

from typing import NamedTuple

from .events import AssistantMessage, HistoryReplaced, SubagentAnswered, SubagentCharged
from .log import Event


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


class Charges:
    """Lists a log's charges in their order."""

    def __init__(self) -> None:
        self.all: list[Charge] = []

    def apply(self, event: Event) -> None:
        if charge := charge_of(event):
            self.all.append(charge)

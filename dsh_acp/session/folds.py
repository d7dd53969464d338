"""Small folds that many parts share."""

from __future__ import annotations

from collections import Counter

from dsh_acp.text.encoding import Json
from dsh_acp.text.excerpts import first_line

from .log import Event, Session
from .messages import text_of, typed_text


class Settings:
    """The newest value of each setting: `mode`, `model`, `effort`, `cwd` and `directories`."""

    def __init__(self) -> None:
        self.values: Json = {}

    def apply(self, event: Event) -> None:
        if event.type == "session/settings":
            self.values.update(event.data)


class Counts:
    """How many events of each type there are. An id that is numbered from it is never used again after a restart."""

    def __init__(self) -> None:
        self.by_type = Counter[str]()

    def apply(self, event: Event) -> None:
        self.by_type[event.type] += 1


class Totals:
    """Tokens used so far, for each model: `input` (of which `cached`) and `output`."""

    def __init__(self) -> None:
        self.by_model: dict[str, Counter[str]] = {}

    @property
    def usage(self) -> Json:
        total = sum(self.by_model.values(), Counter[str]())
        return {key: total[key] for key in ("input", "output", "cached")}

    def apply(self, event: Event) -> None:
        if event.type in ("assistant/message", "history/replace", "subagent/answer") and "usage" in event.data:
            self.by_model.setdefault(event.data["model"], Counter()).update(event.data["usage"])


class Title:
    """The first line of the first prompt."""

    def __init__(self) -> None:
        self.text = ""

    def apply(self, event: Event) -> None:
        if not self.text and (content := prompt_of(event)) is not None:
            self.text = first_line(typed_text(content).strip() or text_of(content)) or "Untitled"


def usage_since(session: Session, seq: int) -> Json:
    totals = Totals()
    for event in session.events[seq:]:
        totals.apply(event)
    return totals.usage


def last_answer(session: Session, since: int) -> str:
    """The newest text of the model or of a command."""
    answers = (e for e in reversed(session.events[since:]) if e.type in ("assistant/message", "command/output"))
    return next((event.data["text"] for event in answers if event.data.get("text", "").strip()), "")


def prompt_of(event: Event) -> list[Json] | None:
    """What the user sent, if that is what the event records."""
    typed = event.type == "command/run" or (event.type == "user/message" and event.data["source"] in ("user", "parent"))
    return event.data["content"] if typed else None

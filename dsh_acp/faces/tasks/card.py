"""Declares a card and its runs, as they are stored."""

from __future__ import annotations

import re
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from dsh_acp import MODES, UsageError

from .schedule import Schedule

MAX_PROMPT = 100_000  # characters
NAME = r"\w([\w .-]{0,58}\w)?"
Limit = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Stored(BaseModel):
    """Spells its fields in camel case, in files and on the wire."""

    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True)


class Card(Stored, extra="forbid", str_strip_whitespace=True):
    """Describes a task."""

    prompt: str = Field(min_length=1, max_length=MAX_PROMPT)
    cwd: str
    model: str = ""  # the default model
    mode: str = "workspace-write"
    worktree: bool = False  # each run gets a new one
    max_minutes: Limit = 60
    max_cost: Limit | None = None  # in USD
    cron: str = ""
    tz: str = "UTC"
    report_to: str = ""  # as `lark:CHAT`
    paused: bool = False
    changed_at: float = 0  # earlier times do not count as missed

    def schedule(self) -> Schedule | None:
        return Schedule(self.cron, self.tz) if self.cron else None


class Run(Stored):
    """Records one run, or a time at which there was none."""

    status: Literal["running", "done", "failed", "skipped", "missed", "interrupted"]
    started_at: float  # seconds since the epoch
    session_id: str | None = None
    cost: float | None = None
    answer: str = ""
    note: str = ""  # what went wrong, or was denied
    waits_for: str = ""  # an approval or a question


class History(Stored):
    """Holds the runs of a card, newest first."""

    runs: list[Run] = []
    settled_until: float = 0  # each time up to this one was run, skipped or missed


def checked_name(name: str) -> str:
    if not re.fullmatch(NAME, name):
        raise UsageError(f"{name!r} cannot name a task. Use up to 60 letters and digits, with spaces, '.' or '-'.")
    return name


def checked_card(fields: object) -> Card:
    try:
        card = Card.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise UsageError(f"{'.'.join(map(str, first['loc'])) or 'The card'}: {first['msg']}.") from None
    if card.mode not in MODES:
        raise UsageError(f"{card.mode!r} is not a mode. The modes are: {', '.join(MODES)}.")
    Schedule(card.cron or "@daily", card.tz)
    return card

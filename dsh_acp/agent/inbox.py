"""A session's queue of input that the model has not seen."""

from __future__ import annotations

from typing import NamedTuple

import anyio

from dsh_acp.session.messages import text_block, typed_text
from dsh_acp.text.encoding import Json


class Input(NamedTuple):
    content: list[Json]  # blocks of type `text`, `image` or `file`
    source: str = "user"  # or the name of the plugin that speaks
    topic: str | None = None  # a later input on the same topic outdates this one

    @classmethod
    def of(cls, text: str, source: str = "user", topic: str | None = None) -> Input:
        return cls([text_block(text)], source, topic)

    @property
    def text(self) -> str:
        return typed_text(self.content)


class Outcome(NamedTuple):
    stop_reason: str  # `end_turn`, `max_tokens`, `max_turn_requests`, `refusal` or `cancelled`
    first_seq: int  # where the turn starts in the log


class Ticket:
    """Stands for a prompt until the turn that claims it has ended."""

    def __init__(self, input: Input) -> None:
        self.input = input
        self._settled = anyio.Event()
        self._outcome: Outcome | Exception

    def settle(self, outcome: Outcome | Exception) -> None:
        self._outcome = outcome
        self._settled.set()

    async def wait(self) -> Outcome:
        await self._settled.wait()
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome


class Inbox:
    def __init__(self) -> None:
        self.waiting: list[Ticket] = []
        self.claimed: list[Ticket] = []  # by the open turn
        self.notes: list[Input] = []  # these join the next step, but open no turn

    def has_prompt(self) -> bool:
        """Whether a prompt may join the open turn. A slash command gets a turn of its own."""
        if not (self.waiting and self.claimed):
            return bool(self.waiting)
        return not any(ticket.input.text.lstrip().startswith("/") for ticket in (self.claimed[0], self.waiting[0]))

    def claim(self) -> list[Input]:
        already = len(self.claimed)
        while self.has_prompt():
            self.claimed.append(self.waiting.pop(0))
        return [ticket.input for ticket in self.claimed[already:]]

    def take_notes(self) -> list[Input]:
        notes, self.notes = self.notes, []
        return notes

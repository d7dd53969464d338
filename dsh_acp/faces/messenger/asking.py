"""Puts approvals and questions to a chat, as cards with buttons."""

from __future__ import annotations

import logging
import secrets
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

import anyio

from dsh_acp import Answer, Approval, DshError, Question

from .pages import fenced, pages_of
from .service import Button, Card, Place, Service

MAX_PAGES = 5  # of one request
TOO_LONG = "This is too long to show here, so it can be allowed only in the browser or an editor."
EXPLAINED = "Reject, and say why"
LAST_UPDATE_TIMEOUT = 3  # seconds


class ChatUser:
    """Answers for the people in one place."""

    def __init__(self, service: Service, place: Place, buttons: dict[str, Callable[[], None]]) -> None:
        self._service = service
        self._place = place
        self._buttons = buttons  # what each button that waits does, by its value, for all places
        self.answer_in_words: Callable[[str], None] | None = None  # set while a question waits

    async def approve(self, approval: Approval) -> Answer:
        diffs = [fenced(f"{diff.path}\n{diff.unified()}", "diff") for diff in approval.diffs]
        text = "\n\n".join(filter(None, [fenced(approval.title), *diffs, approval.detail]))
        answers = {offer.label.replace("`", ""): offer.answer for offer in approval.choices}
        if len(text) > MAX_PAGES * self._service.max_text:
            text = f"{fenced(approval.title[:200])}\n\n{TOO_LONG}"
            answers = {"Reject": Answer("rejected")}
        choices = {label: label for label in (*answers, EXPLAINED)}
        chosen = await self._ask(f"**Allow this?**\n{text}", choices, takes_words=False)
        if chosen == EXPLAINED:
            return Answer("rejected", await self.ask(Question(approval.call_id, "What should it do instead?")) or "")
        return answers[chosen] if chosen else Answer("unattended")

    async def ask(self, question: Question) -> str | None:
        choices = {option: option for option in question.options}
        return await self._ask(question.text, {"Skip": ""} | choices, takes_words=True)

    async def _ask(self, text: str, choices: Mapping[str, str], *, takes_words: bool) -> str | None:
        answered = anyio.Event()
        given: list[str] = []
        *earlier, last = pages_of(text, self._service.max_text)
        buttons = [Button(label, secrets.token_hex(8)) for label in choices]
        message = None

        def answer(words: str) -> None:
            given.append(words)
            answered.set()

        try:
            self._buttons |= {button.value: partial(answer, button.label) for button in buttons}
            self.answer_in_words = answer if takes_words else None
            for page in earlier:
                await self._service.send(self._place, Card(page))
            footer = "Press a button, or answer in a message." if takes_words else ""
            message = await self._service.send(self._place, Card(last, footer, buttons))
            await answered.wait()
            return choices.get(given[0], given[0])
        except DshError as error:
            logging.getLogger(__name__).warning("%s", error)
            return None
        finally:
            self.answer_in_words = None
            for button in buttons:
                del self._buttons[button.value]
            outcome = f"Answered: {given[0][:200]}" if given else "Answered elsewhere, or stopped."
            with anyio.move_on_after(LAST_UPDATE_TIMEOUT, shield=True), suppress(DshError):
                if message:
                    await self._service.update(message, Card(last, outcome))

"""Asks the person at the terminal for approvals and answers."""

from __future__ import annotations

import time
from collections.abc import Callable

import anyio
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from prompt_toolkit.formatted_text import StyleAndTextTuples

from dsh_acp.seams.approval import Answer, Approval, Question
from dsh_acp.text.excerpts import harmless

from .screen import Screen
from .transcript import Transcript

UNSEEN = 0.3  # seconds in which a key cannot be meant for a request that has just appeared


class TerminalUser:
    """Shows one request at a time. A key answers only on an empty line, so that typing never approves anything."""

    def __init__(self, screen: Screen, buffer: Buffer, transcript: Callable[[], Transcript]) -> None:
        self._screen = screen
        self._buffer = buffer
        self._transcript = transcript
        self._asking = anyio.Lock()
        self._answered = anyio.Event()
        self._answer: Answer | str = ""
        self._shown_at = 0.0
        self.request: Approval | Question | None = None
        self.wants_text = False  # the line is a reason or an answer, and not a prompt

    @property
    def takes_keys(self) -> bool:
        settled = time.monotonic() - self._shown_at > UNSEEN
        return isinstance(self.request, Approval) and settled and not (self.wants_text or self._buffer.text)

    async def approve(self, approval: Approval) -> Answer:
        async with self._asking:
            self._transcript().show_request(approval)
            answer = await self._wait(approval)
        assert isinstance(answer, Answer)
        return answer

    async def ask(self, question: Question) -> str:
        async with self._asking:
            transcript = self._transcript()
            options = "".join(f"\n{number}. {option}" for number, option in enumerate(question.options, 1))
            transcript.print(transcript.paint.text(question.text + options, mark="?", mark_style="bold yellow"))
            draft = self._buffer.document
            self._buffer.document = Document()
            self.wants_text = True
            try:
                typed = str(await self._wait(question))
            finally:
                self._buffer.document = draft
            answer = {str(number): option for number, option in enumerate(question.options, 1)}.get(typed, typed)
            transcript.print(transcript.paint.text(answer or "No answer.", "dim", indent=2), gap=False)
        return answer

    def settle(self, answer: Answer | str) -> None:
        self._answer = answer
        self.request = None
        self.wants_text = False
        self._answered.set()

    def offered(self, key: str) -> Answer | None:
        """Return the yes that a key stands for in the open request."""
        offer = self.request.by_key.get(key) if isinstance(self.request, Approval) else None
        return offer.answer if offer else None

    def take_text(self, text: str) -> None:
        self.settle(Answer("rejected", text) if isinstance(self.request, Approval) else text)

    def escape(self) -> None:
        """Leave the reason, skip the question, or else stop the turn."""
        if isinstance(self.request, Question):
            self.settle("")
        elif self.wants_text:
            self.wants_text = False
            self._buffer.reset()
        else:
            self.settle(Answer("cancelled"))

    def hint(self) -> StyleAndTextTuples:
        if isinstance(self.request, Question):
            what = "a number or your own answer" if self.request.options else "your answer"
            return [("class:ask", f"Type {what}."), ("class:dim", "  Esc skips it.")]
        if self.request is None:
            return []
        if self.wants_text:
            return [("class:ask", "What should it do instead?"), ("class:dim", "  Esc goes back.")]
        if self._buffer.text:
            return [("class:ask", "A request waits."), ("class:dim", "  Send or clear your text to answer it.")]
        keys = {"y": "yes", "n": "no", "r": "no, with a reason", "Esc": "stop"}
        parts: StyleAndTextTuples = [("class:ask", "Allow?")]
        for key, meaning in keys.items():
            parts += [("class:key", f"  {key}"), ("", f" {meaning}")]
        for key, offer in self.request.by_key.items():
            if offer.label != "Allow":
                parts += [("class:key", f"\n        {key}"), ("", f" {harmless(offer.label)}")]
        return parts

    async def _wait(self, request: Approval | Question) -> Answer | str:
        self.request = request
        self._answered = anyio.Event()
        self._shown_at = time.monotonic()
        self._screen.bell()
        try:
            await self._answered.wait()
        finally:  # somebody else may have answered
            self.request = None
            self.wants_text = False
            self._screen.redraw()
        return self._answer

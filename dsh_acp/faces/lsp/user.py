"""Approvals and questions, as message requests."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import anyio
from lsprotocol.types import WINDOW_SHOW_MESSAGE_REQUEST, ErrorCodes, MessageType
from pygls.exceptions import JsonRpcException

from dsh_acp.seams.approval import Answer, Approval, Question
from dsh_acp.text.excerpts import fenced, first_line, visible

from .editor import Editor

DIALOG_LINES = 20  # more opens as a page
DIALOG_SIZE = 2000  # characters


class LspUser:
    """Asks in a dialog, or with code actions in an editor that has none."""

    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._asking = anyio.Lock()
        self._numbers = itertools.count(1)
        self._picked = anyio.Event()
        self._choice: str | None = None
        self.offers: dict[str, str] = {}  # the titles of the open choices by id, in an editor that has no dialog

    async def approve(self, approval: Approval) -> Answer:
        diff = approval.diff.unified() if approval.diff else ""
        if approval.more_diffs:
            diff = "\n".join(f"+++ {each.path}\n{each.unified()}" for each in approval.diffs)
        text = "\n\n".join(filter(None, [f"{approval.title}?", diff and fenced(diff, "diff"), approval.detail]))
        answers = {offer.label: offer.answer for offer in approval.choices}
        chosen = await self._choose(text, list(answers))
        return answers[chosen] if chosen else Answer("rejected")

    async def ask(self, question: Question) -> str | None:
        if not question.options:  # LSP has no field for text
            return None
        chosen = await self._choose(question.text, [*question.options, "None of these"])
        return chosen if chosen in question.options else ""

    def pick(self, offer: object) -> None:
        """Answer through a code action. One from an earlier question answers nothing."""
        if offer in self.offers and not self._picked.is_set():
            self._choice = self.offers[str(offer)]
            self._picked.set()

    async def _choose(self, text: str, titles: Sequence[str]) -> str | None:
        text = visible(text)
        start = "\n".join(text[:DIALOG_SIZE].split("\n")[:DIALOG_LINES])
        async with self._asking:
            on_page = start != text and await self._editor.open_page(text, "request")
            message = f"{start}\n[… The page that has just opened shows all of it.]" if on_page else text
            params = {"type": MessageType.Info, "message": message, "actions": [{"title": each} for each in titles]}
            try:
                chosen = (await self._editor.request(WINDOW_SHOW_MESSAGE_REQUEST, params)).get("title")
            except JsonRpcException as error:
                if error.code != ErrorCodes.MethodNotFound:
                    return None
                if not (on_page or await self._editor.open_page(text, "request")):
                    self._editor.say(text)
                return await self._offer(first_line(text, 60), titles)
            return chosen if chosen in titles else None

    async def _offer(self, subject: str, titles: Sequence[str]) -> str | None:
        self.offers = {str(next(self._numbers)): title for title in titles}
        self._picked = anyio.Event()
        self._editor.say(f"{subject} Answer with a code action.", MessageType.Warning)
        try:
            await self._picked.wait()
        finally:
            self.offers = {}
        return self._choice

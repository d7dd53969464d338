"""Shows a turn in a chat, as a card that grows."""

from __future__ import annotations

import logging

import anyio

from dsh_acp import ENDINGS, CallItem, DshError, EndItem, Notice, ReplyItem, Running, Snapshot, Thread, Update

from .pages import pages_of
from .service import Card, Place, Service

MAX_FOOTER = 300  # characters


class GrowingAnswer:
    """Holds one turn's text, with what it is doing below it. What outgrows a card goes on in the next."""

    def __init__(self, service: Service, place: Place) -> None:
        self._service = service
        self._place = place
        self._thread = Thread("")
        self._notices: list[str] = []
        self._sent: list[tuple[str, Card]] = []  # each message's id, and what it shows
        self._drawing = anyio.Lock()
        self._running = False

    async def show(self, update: Update) -> None:
        self._thread.apply(update)
        match update:
            case Snapshot(running=running):
                self._running = running
            case Running():
                self._running = True
            case Notice(text=text):
                self._notices.append(text)
            case EndItem(session=self._thread.session):
                self._running = False
                await self._draw()
                self._thread = Thread(self._thread.session)
                self._notices = []
                self._sent = []

    async def keep_drawing(self) -> None:
        while True:
            await anyio.sleep(self._service.update_interval)
            if self._running:
                await self._draw()

    async def _draw(self) -> None:
        async with self._drawing:
            sent = self._sent
            pages = pages_of(self._text(), self._service.max_text)
            pages += [""] * (len(sent) - len(pages))  # a reply that failed was taken back
            cards = [*map(Card, pages[:-1]), Card(pages[-1], self._footer())]
            try:
                for index, card in enumerate(cards):
                    if index == len(sent):
                        sent.append((await self._service.send(self._place, card), card))
                    elif sent[index][1] != card:
                        await self._service.update(sent[index][0], card)
                        sent[index] = (sent[index][0], card)
            except DshError as error:  # the next drawing tries again, and the log has it all
                logging.getLogger(__name__).warning("%s", error)

    def _text(self) -> str:
        parts = [f"> {notice}" for notice in self._notices]
        for item in self._thread.items:
            if item.session != self._thread.session:
                continue
            if isinstance(item, ReplyItem):
                parts.append(item.text.strip())
            elif isinstance(item, EndItem):
                parts.append(item.error or ENDINGS.get(item.stop_reason, ""))
        return "\n\n".join(filter(None, parts))

    def _footer(self) -> str:
        calls = [item for item in self._thread.items if isinstance(item, CallItem) and not item.quiet]
        if self._running:
            return next((f"{call.title}…" for call in calls if not call.finished), "Working…")[:MAX_FOOTER]
        return f"Calls: {'; '.join(call.title for call in calls)}"[:MAX_FOOTER] if calls else ""

"""Puts an approval or a question to everyone who is attached."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection
from typing import TYPE_CHECKING, TypeVar

import anyio

from dsh_acp.kernel import Signal, task_group
from dsh_acp.seams.approval import Answer, Approval, Question
from dsh_acp.seams.forms import Filled, Form, fill_form

from .attachment import Client

if TYPE_CHECKING:
    from .local import LocalAttachment

T = TypeVar("T")


class Everyone:
    """Asks all clients, and those that attach meanwhile. The first answer wins, and the other requests are withdrawn.

    If all of them pass, nobody can be asked. While none is attached, the request waits for the next.
    """

    def __init__(self, attachments: Collection[LocalAttachment], changed: Signal) -> None:
        self._attachments = attachments
        self._changed = changed
        self.open_requests = 0

    async def approve(self, approval: Approval) -> Answer:
        async def approve(client: Client) -> Answer | None:
            answer = await client.user.approve(approval)
            return None if answer.decision == "unattended" else answer._replace(face=client.face)

        return await self._counted(approve) or Answer("unattended")

    async def ask(self, question: Question) -> str | None:
        return await self._counted(lambda client: client.user.ask(question))

    async def fill(self, form: Form) -> Filled | None:
        return await self._counted(lambda client: fill_form(client.user, form))

    async def _counted(self, ask: Callable[[Client], Awaitable[T | None]]) -> T | None:
        self.open_requests += 1
        try:
            return await self._first_answer(ask)
        finally:
            self.open_requests -= 1

    async def _first_answer(self, ask: Callable[[Client], Awaitable[T | None]]) -> T | None:
        requests: dict[LocalAttachment, anyio.CancelScope] = {}
        passed: set[LocalAttachment] = set()
        answers: list[T] = []

        async def ask_one(attachment: LocalAttachment) -> None:
            with requests[attachment]:
                await attachment.caught_up()  # it has seen the call that this is about
                answer = await ask(attachment.client)
                if answer is None:
                    passed.add(attachment)
                else:
                    answers.append(answer)
                self._changed.notify()

        async with task_group() as tasks:
            while not answers and not (self._attachments and passed.issuperset(self._attachments)):
                for attachment in self._attachments:
                    if attachment not in requests:
                        requests[attachment] = anyio.CancelScope()
                        tasks.start_soon(ask_one, attachment)
                for gone in requests.keys() - self._attachments:
                    requests[gone].cancel()
                await self._changed.wait()
            tasks.cancel_scope.cancel()
        return answers[0] if answers else None

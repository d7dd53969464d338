"""Connects one place of a chat service to its session."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import anyio

from dsh_acp import HOST, Attachment, Block, Client, Context, Effect, SessionNotFound, Setup

from .answer import GrowingAnswer
from .asking import ChatUser
from .files import offer_send_file
from .memory import Binding, Memory
from .service import Place, Service

ENDING = 2  # seconds


class Conversation:
    """Is attached only while a prompt of its own is open, so that a chat at rest holds nothing."""

    def __init__(
        self, ctx: Context, service: Service, memory: Memory, place: Place, buttons: dict[str, Callable[[], None]]
    ) -> None:
        self.user = ChatUser(service, place, buttons)
        self.in_order = anyio.Lock()  # messages are taken in one by one
        self.open_prompts = 0
        self._ctx = ctx
        self._service = service
        self._memory = memory
        self._place = place
        self._attachment: Attachment | None = None
        self._drawing: Effect | None = None
        self._detached = anyio.Event()

    async def begin_prompt(self, binding: Binding, setup: Setup) -> Attachment:
        """Call this under `in_order`, and then `finish_prompt`."""
        if self._attachment is None:
            answer = GrowingAnswer(self._service, self._place)
            self._attachment = await self._attach(binding, setup, answer)
            self._detached = anyio.Event()
            self._drawing = self._ctx.spawn("answer in a chat", answer.keep_drawing)
        self.open_prompts += 1
        return self._attachment

    async def finish_prompt(self, attachment: Attachment, content: Sequence[Block]) -> None:
        try:
            await attachment.prompt(content)
        finally:
            self.open_prompts -= 1
            if not self.open_prompts:
                self._attachment = None
                self._detached.set()
                assert self._drawing
                await self._drawing.dispose()
                await attachment.detach(keep_running=True)

    async def ends_soon(self) -> bool:
        """Say whether no turn is running, after a moment for one whose answer has been shown already."""
        with anyio.move_on_after(ENDING):
            if self.open_prompts:
                await self._detached.wait()
        return not self.open_prompts

    async def stop(self, binding: Binding) -> None:
        if self._attachment:
            await self._attachment.cancel()
            await self._detached.wait()  # so that a /new right after it finds no turn
        elif binding.session:  # it may run for somebody else
            attachment = await self._ctx[HOST].attach(binding.session, Setup(binding.cwd), Client(self._service.name))
            await attachment.cancel()
            await attachment.detach(keep_running=True)

    async def _attach(self, binding: Binding, setup: Setup, answer: GrowingAnswer) -> Attachment:
        client = Client(self._service.name, answer.show, self.user, history=False)
        setup = setup._replace(prepare=partial(offer_send_file, self._service, self._place))
        if binding.session:
            with suppress(SessionNotFound):  # it was deleted
                return await self._ctx[HOST].attach(binding.session, setup, client)
        attachment = await self._ctx[HOST].create(setup, client)
        self._memory.bind(self._place, Binding(cwd=binding.cwd, session=attachment.session_id))
        return attachment

"""Puts a server's questions to the user."""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import anyio

from dsh_acp.agent.agent import Agent
from dsh_acp.agent.tools import Call
from dsh_acp.seams.approval import Question, User
from dsh_acp.seams.forms import Form, fill_form
from dsh_acp.seams.llm import new_call_id
from dsh_acp.text.encoding import Json
from dsh_acp.text.excerpts import fenced, head_and_tail

MAX_FIELDS = 50
LONGEST_MESSAGE = 4000  # characters
SIGN_IN_TIME = 300  # seconds that a request gains when the user goes to the browser
WILL_OPEN = "I will open it"
SIGN_IN = "Sign in"

T = TypeVar("T")


class Questions:
    """Asks on behalf of the requests that are open, and stops their clocks meanwhile."""

    def __init__(self, agent: Agent, server: str) -> None:
        self._agent = agent
        self._server = server
        self._requests: dict[anyio.CancelScope, Call | None] = {}
        self._asking = anyio.Lock()
        self._question = anyio.CancelScope()

    @contextmanager
    def time_limit(self, call: Call | None, seconds: float) -> Iterator[None]:
        with anyio.move_on_after(seconds) as limit:
            self._requests[limit] = call
            try:
                yield
            finally:
                del self._requests[limit]
                if not self._requests:  # as when the turn is cancelled
                    self._question.cancel()

    async def answer(self, request: Json) -> Json:
        """Return the result of an MCP elicitation. The user is always told which server asks."""
        text = f"The MCP server {self._server} asks: {head_and_tail(request['message'], LONGEST_MESSAGE)}"
        if url := request.get("url"):
            chosen = await self._choose(f"{text}\n\nIt wants you to open:\n{fenced(url)}", WILL_OPEN)
            return {"action": {None: "cancel", WILL_OPEN: "accept"}.get(chosen, "decline")}
        schema = request["requestedSchema"]
        fields = schema.get("properties") or {}
        if len(fields) > MAX_FIELDS:
            return {"action": "cancel"}
        filled = await self._ask(lambda user, call_id: fill_form(user, Form(call_id, text, schema)))
        if filled is None or filled.values is None:
            return {"action": "cancel" if filled is None else "decline"}
        values = {name: filled.values.get(name, field.get("default")) for name, field in fields.items()}
        return {"action": "accept", "content": {name: value for name, value in values.items() if value is not None}}

    async def agrees_to_sign_in(self) -> bool:
        if await self._choose(f"The MCP server {self._server} needs you to sign in.", SIGN_IN) != SIGN_IN:
            return False
        for limit in self._requests:
            limit.deadline += SIGN_IN_TIME
        return True

    async def _choose(self, text: str, yes: str) -> str | None:
        return await self._ask(lambda user, call_id: user.ask(Question(call_id, text, (yes, "Not now"))))

    async def _ask(self, ask: Callable[[User, str], Awaitable[T | None]]) -> T | None:
        async with self._asking:
            if not self._requests:
                return None
            call = next(reversed(self._requests.values()))
            left = {limit: limit.deadline - anyio.current_time() for limit in self._requests}
            for limit in left:
                limit.deadline = math.inf
            try:
                with anyio.CancelScope() as self._question:
                    return await (ask(call.agent.user, call.id) if call else ask(self._agent.user, new_call_id()))
            finally:
                for limit, seconds in left.items():
                    limit.deadline = anyio.current_time() + seconds
        return None

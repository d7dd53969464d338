"""Sends a provider's requests, and turns what comes back into a reply or into an error that says what may help."""

from __future__ import annotations

import base64
import contextlib
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

import anyio

from dsh_acp.seams.llm import Delta, LlmError, Reply, Request
from dsh_acp.session.messages import Message
from dsh_acp.text.encoding import from_json
from dsh_acp.text.excerpts import first_line

from .chat import Chat
from .exchange import Exchange
from .messages import Messages
from .quirks import HABITS, Habit, matches
from .refusal import MAX_BODY, Refusal
from .sse import EventStream
from .transport import Response, Transport

if TYPE_CHECKING:
    from .provider import HttpProvider

DRAIN_TIMEOUT = 0.25  # seconds for a server to end a finished stream, so that its connection can be used again
ERROR_TIMEOUT = 5  # seconds for the body of an error
CHECK_TIMEOUT = 30  # seconds


class Client:
    def __init__(self, provider: HttpProvider) -> None:
        self._provider, self._address = provider, provider.address()
        self._format = provider.vendor.wire(self._address.path)
        self._wire: type[Exchange] = Chat if self._format == "chat" else Messages
        self._transport = Transport(self._address, provider.config.stream_idle_timeout_ms / 1000)
        self._habits: dict[str, frozenset[Habit]] = {}  # by model
        self._unanswered: int | None = None  # the hash of the last request that got an empty 200

    async def complete(self, request: Request, key: str, on_delta: Callable[[Delta], None]) -> Reply:
        provider, model = self._provider, request.model
        info, usual = provider.describe(model), self._habits.get(model, provider.vendor.habits)
        options = provider.vendor.thinking(request, self._format)
        switched: frozenset[Habit] = frozenset()
        while True:
            exchange = self._wire(request, f"{provider.name}/{model}", info.images, usual ^ switched, on_delta)
            exchange.body = exchange.encode(options)
            try:
                reply = await self._run(exchange, key)
            except Refusal as refusal:
                untried = self._wire.habits_known.intersection(matches(HABITS, refusal.text)) - switched
                if not untried or refusal.status not in (400, 422) or not exchange.empty:
                    raise self._explain(refusal, key, exchange) from None
                switched |= untried
            except LlmError as error:
                raise LlmError(self._scrub(str(error), key), error.kind) from None
            else:
                if learned := switched - {"unsigned"}:  # that one is about a conversation, whose log keeps it
                    self._habits[model] = usual ^ learned
                return reply

    async def check(self, key: str) -> bool:
        with anyio.move_on_after(CHECK_TIMEOUT):
            try:
                response = await self._send(self._wire.models_path, key, None)
            except Refusal as refusal:
                if refusal.status not in (404, 405, 501):
                    raise self._explain(refusal, key, None) from None
            else:
                await response.aclose()
                return "html" not in response.headers.get("content-type", "")
            if models := self._provider.models():  # a server with no list of models is asked for one token
                await self.complete(Request(models[0], "", (), [Message(0, "user", "Hi")], 1), key, lambda delta: None)
            return bool(models)
        raise LlmError(f"{self._address.shown} did not answer within {CHECK_TIMEOUT} s.", "transient")

    async def close(self) -> None:
        await self._transport.close()

    async def _send(self, endpoint: str, key: str, body: bytes | None) -> Response:
        headers, address = self._wire.headers(key), self._address
        if address.user or address.password:
            basic = base64.b64encode(f"{address.user}:{address.password}".encode()).decode()
            headers.setdefault("authorization", f"Basic {basic}")
        response = await self._transport.send(endpoint, headers, body)
        if response.is_success:
            return response
        said = bytearray()
        try:
            with anyio.move_on_after(ERROR_TIMEOUT), contextlib.suppress(LlmError):

                def collect(chunk: bytes) -> None:
                    said.extend(chunk)
                    if len(said) > MAX_BODY:
                        raise LlmError("That is enough of an error.")

                await self._transport.read(response, collect)
        finally:
            await response.aclose()
        words = said.decode(errors="replace").strip() or response.reason_phrase
        if response.is_redirect:
            words = f"It redirects to {response.headers.get('location', 'another place').partition('?')[0]}"
        raise Refusal(words, response.status_code, response.headers.get("retry-after", ""))

    async def _run(self, exchange: Exchange, key: str) -> Reply:
        response = await self._send(exchange.path, key, exchange.body)
        drain = anyio.CancelScope()

        def on_data(data: bytes) -> None:
            if not exchange.ended:
                _take(exchange, data)
                if exchange.ended:
                    drain.deadline = anyio.current_time() + DRAIN_TIMEOUT

        def feed(data: bytes) -> None:
            events.feed(data)
            exchange.flush()

        events = EventStream(on_data)
        try:
            with drain:
                await self._transport.read(response, feed)
                events.end()
        except LlmError as error:
            if error.kind != "transient" or not (exchange.finish or exchange.ended):  # else only the tail is lost
                raise
        finally:
            exchange.flush()
            await response.aclose()
        if exchange.empty and not exchange.finish:
            self._take_body(exchange, bytes(events.stray).strip())
        if not (exchange.finish or exchange.ended):
            raise LlmError(f"The reply from {self._provider.name} stopped before its end.", "transient")
        return exchange.reply()

    def _take_body(self, exchange: Exchange, body: bytes) -> None:
        """No event held a reply, which leaves a whole reply or an error as JSON, something else, or nothing."""
        name = self._provider.name
        if not body:
            # This is how llama.cpp and LM Studio may report a full context. Once can be chance, but not twice.
            before, self._unanswered = self._unanswered, hash(exchange.body)
            message = f"{name} sent an empty reply, as some servers do when the context is full."
            raise LlmError(message, "overflow" if before == self._unanswered else "transient")
        if body.startswith(b"{"):
            _take(exchange, body)
        if not exchange.finish:
            raise Refusal(body.decode(errors="replace"), 200)

    def _explain(self, refusal: Refusal, key: str, exchange: Exchange | None) -> LlmError:
        provider, source, status = self._provider, self._address.source, refusal.status or 0
        kind = refusal.kind(exchange.request.model, exchange.image_share) if exchange else refusal.kind("", 0)
        if kind != "fatal":
            advice = ""
        elif status in (401, 403):
            advice = f"Check {provider.key_variable}, or run `dsh login {provider.name}`."
        elif status == 402:
            advice = "Add credit to the account, or pick another model."
        elif status < 400:
            advice = f"Set {source} to the API's own address: {self._address.shown} gives no model's reply."
        elif status in (404, 405):
            advice = f"Check the model's name, and {source} ({self._address.shown})."
        else:
            advice = "Check the model's name, its effort and its maxTokens, or pick another model."
        words = first_line(" ".join(self._scrub(refusal.words, key).split()), 1000)
        words += "" if words.endswith((".", "!", "?", "…", "。")) else "."
        message = f"{provider.name} answered {status or 'with an error'}: {words} {advice}".rstrip()
        return LlmError(message, kind, refusal.retry_after, refusal.status)

    def _scrub(self, text: str, key: str) -> str:
        for secret in filter(None, (key, self._address.password)):
            # Local servers take any key, and one such as "x" is also a part of many words.
            pattern = re.escape(secret) if len(secret) >= 8 else rf"(?<!\w){re.escape(secret)}(?!\w)"
            text = re.sub(pattern, "[key]", text)
        return text


def _take(exchange: Exchange, data: bytes) -> None:
    if data == b"[DONE]":
        exchange.ended = True
        return
    try:
        event = from_json(data.decode(errors="replace"))
        if event.get("error") or event.get("object") == "error":  # the second is vLLM's
            raise Refusal(event)
        exchange.take(event)
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise LlmError(f"The server sent an event that cannot be read ({error}).", "transient") from None

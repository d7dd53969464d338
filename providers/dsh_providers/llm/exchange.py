"""One request and its reply: what the two wire formats have in common."""

from __future__ import annotations

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import ClassVar, Literal

from dsh_acp.seams.llm import Delta, Finish, Reply, Request, Usage, new_call_id
from dsh_acp.session.messages import Image, Message, ToolCall
from dsh_acp.text.encoding import Json, from_json, to_json

from .quirks import Habit

NO_VISION = "[An image was left out: this model cannot see images.]"


class CallDraft:
    def __init__(self, server_id: str, name: str) -> None:
        self.id, self.name = server_id, name
        self.parts: list[str] = []
        self.native: Json = {}


class Exchange(ABC):
    path: ClassVar[str]
    models_path: ClassVar[str]
    habits_known: ClassVar[frozenset[Habit]]
    id_pattern: ClassVar[str]  # of the server's ids that can be sent back
    _last_tools: ClassVar[tuple[object, bytes]] = (None, b"")

    def __init__(
        self, request: Request, author: str, images: bool, habits: frozenset[Habit], on_delta: Callable[[Delta], None]
    ) -> None:
        """`author` is the `provider/model`, and `images` says whether it can see them."""
        self.request, self.author, self.images, self.habits = request, author, images, habits
        self.body = b""
        self.finish: Finish | None = None
        self.ended = False  # the server has marked the end of the stream
        self.usage: Usage | None = None
        self.calls: list[CallDraft] = []
        self._on_delta = on_delta
        self._unsent: list[tuple[Literal["text", "reasoning"], str]] = []
        self._said: dict[str, list[str]] = {"text": [], "reasoning": []}

    @staticmethod
    @abstractmethod
    def headers(key: str) -> dict[str, str]: ...

    @abstractmethod
    def encode(self, options: Json) -> bytes:
        """The request's body, with `options` among its fields."""

    @abstractmethod
    def take(self, event: Json) -> None:
        """Read one event of the stream, or the whole reply of a server that does not stream."""

    @abstractmethod
    def native(self) -> Json | None: ...

    @staticmethod
    @abstractmethod
    def tool(spec: Json) -> Json: ...

    # The request

    def join(self, fields: Json, messages: list[bytes]) -> bytes:
        """The body, in one copy. `messages` are the pieces of that list's JSON."""
        tools = self.request.tools
        if (last := self._last_tools)[0] is not tools:
            last = type(self)._last_tools = tools, b',"tools":' + to_json([self.tool(each) for each in tools])
        return b"".join([to_json(fields)[:-1], last[1] if tools else b"", b',"messages":[', *messages, b"]}"])

    def content(self, message: Message) -> tuple[str, Sequence[Image]]:
        """The text and images that the model gets. Servers refuse a message that is blank."""
        text = message.text if message.text.strip() else ""
        if not self.images and message.images:
            return f"{text}\n\n{NO_VISION}".lstrip("\n"), ()
        return text or ("" if message.images or message.calls else "(empty)"), message.images

    def call_id(self, call: ToolCall, own: bool) -> str:
        """The model that wrote a call gets the server's id back. Any other gets ours, which every server accepts."""
        server_id = str((call.native or {}).get("id", "")) if own else ""
        return server_id if re.fullmatch(self.id_pattern, server_id) else call.id

    @property
    def image_share(self) -> float:
        sent = (image for message in self.request.messages for image in message.images if self.images)
        return sum(len(image.data) for image in sent) / max(len(self.body), 1)

    # The reply

    def say(self, kind: Literal["text", "reasoning"], text: str | None) -> None:
        if text:
            self._unsent.append((kind, text))

    def flush(self) -> None:
        """Pass on all that was said since the last time, with pieces of one kind merged."""
        unsent, self._unsent = self._unsent, []
        for kind, pieces in groupby(unsent, lambda piece: piece[0]):
            text = "".join([piece[1] for piece in pieces])
            self._said[kind].append(text)
            self._on_delta(Delta(kind, text))

    @property
    def empty(self) -> bool:
        return not (self.calls or self._unsent or any(self._said.values()))

    def reply(self) -> Reply:
        self.flush()
        text, reasoning = "".join(self._said["text"]), "".join(self._said["reasoning"])
        return Reply(text, reasoning, tuple(self._finished_calls()), self.finish or "stop", self.usage, self.native())

    def _finished_calls(self) -> Iterable[ToolCall]:
        taken = {""}
        for call in self.calls:
            # vLLM and SGLang repeat ids within a reply or in each. Such an id is not kept.
            fresh = call.id not in taken and to_json(call.id) not in self.body
            taken.add(call.id)
            native = call.native | ({"id": call.id} if fresh else {})
            yield ToolCall(new_call_id(), call.name, "".join(call.parts).strip() or "{}", native or None)


def call_name(call: ToolCall) -> str:
    """A name that the model made up may be one that servers refuse in a history."""
    return re.sub(r"[^a-zA-Z0-9_-]", "_", call.name)[:64] or "unnamed"


def call_arguments(call: ToolCall) -> str:
    """Python reads NaN and 1e999 as numbers, and servers refuse them."""
    try:
        json.dumps(from_json(call.arguments), allow_nan=False)
    except ValueError:
        return "{}"
    return call.arguments


def string(value: object) -> str:
    """A field that holds text, or is null."""
    if value is None or isinstance(value, str):
        return value or ""
    raise TypeError(f"{type(value).__name__} in place of text")


def count(value: object) -> int:
    return value if isinstance(value, int) and value > 0 else 0

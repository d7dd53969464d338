"""The one inner form of what a model sees. Each provider converts it to its own wire format."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from dsh_acp.text.encoding import Json

IMAGE_TOKENS = 1500


class Image(NamedTuple):
    mime_type: str
    data: str  # base64

    def block(self) -> Json:
        return {"type": "image", "mimeType": self.mime_type, "data": self.data}


class ToolCall(NamedTuple):
    id: str  # ours: unique, and matches [a-zA-Z0-9_]+
    name: str
    arguments: str  # JSON as the model wrote it; in a `Message`, always a valid object
    native: Json | None = None  # what the provider needs back, such as the server's own id


@dataclass(slots=True, eq=False)
class Message:
    """It never changes, so a provider may keep its wire form in `encoded`."""

    seq: int  # of the event that it comes from
    role: Literal["user", "assistant", "tool"]
    text: str
    images: tuple[Image, ...] = ()
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    native: Json | None = None  # what the provider needs back, such as signed thinking
    model: str = ""  # the `provider/model` that wrote this reply, or the reply that this result answers
    answers: ToolCall | None = None  # the call whose result this is
    error: bool = False
    topic: str = ""  # a later message on the same topic outdates this one
    encoded: tuple[object, bytes] | None = field(default=None, init=False, repr=False)  # (a provider's key, bytes)

    @property
    def tokens(self) -> int:
        written = self.text + self.reasoning + "".join(call.name + call.arguments for call in self.calls)
        return 10 * (1 + len(self.calls)) + estimate_tokens(written) + IMAGE_TOKENS * len(self.images)


def estimate_tokens(text: str) -> int:
    return len(text if text.isascii() else text.encode(errors="replace")) // 4


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def text_of(content: list[Json]) -> str:
    """The text of a user's message as the model gets it, attached files included."""
    return "\n\n".join(_block_text(block) for block in content if block["type"] != "image")


def typed_text(content: list[Json]) -> str:
    """What the user typed, without attachments."""
    return "\n".join(block["text"] for block in content if block["type"] == "text")


def images_of(content: list[Json]) -> tuple[Image, ...]:
    return tuple(Image(block["mimeType"], block["data"]) for block in content if block["type"] == "image")


def _block_text(block: Json) -> str:
    if block["type"] != "file":
        return str(block.get("text", ""))
    place = block.get("path") or block["uri"]
    lines = ' lines="{}-{}"'.format(*block["lines"]) if "lines" in block else ""
    if "text" not in block:
        return f'<mention path="{place}"{lines}/>'
    return f'<attachment path="{place}"{lines}>\n{block["text"]}\n</attachment>'

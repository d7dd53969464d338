"""Declares the blocks of which a user's message consists, and turns them into text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NotRequired, TypedDict


class TextBlock(TypedDict):
    """Holds text that was typed."""

    type: Literal["text"]
    text: str


class ImageBlock(TypedDict):
    """Holds a picture, in base64."""

    type: Literal["image"]
    mimeType: str
    data: str


class FileBlock(TypedDict):
    """Attaches a file or a selection. Without `text`, it only mentions the file."""

    type: Literal["file"]
    uri: str
    path: NotRequired[str]
    lines: NotRequired[list[int]]  # the first and the last, counted from 1
    text: NotRequired[str]


Block = TextBlock | ImageBlock | FileBlock


def text_block(text: str) -> TextBlock:
    return {"type": "text", "text": text}


def typed_text(content: Sequence[Block]) -> str:
    """Return what the user typed, without attachments."""
    return "\n".join(block["text"] for block in content if block["type"] == "text")


def text_of(content: Sequence[Block]) -> str:
    """Return a message as the model gets it, attached files included."""
    return "\n\n".join(_block_text(block) for block in content if block["type"] != "image")


def files_of(content: Sequence[Block]) -> list[FileBlock]:
    return [block for block in content if block["type"] == "file"]


def _block_text(block: TextBlock | FileBlock) -> str:
    if block["type"] != "file":
        return block.get("text", "")
    place = block.get("path") or block["uri"]
    lines = ' lines="{}-{}"'.format(*block["lines"]) if "lines" in block else ""
    if "text" not in block:
        return f'<mention path="{place}"{lines}/>'
    return f'<attachment path="{place}"{lines}>\n{block["text"]}\n</attachment>'

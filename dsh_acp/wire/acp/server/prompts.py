"""Reads the content blocks of a prompt."""

from __future__ import annotations

import re
from urllib.parse import unquote, urlsplit

from dsh_acp.errors import UsageError
from dsh_acp.session.content import Block, FileBlock, ImageBlock, text_block
from dsh_acp.session.image_formats import IMAGE_TYPES
from dsh_acp.text.encoding import Json
from dsh_acp.wire.params import field, items


def read_prompt(params: Json) -> list[Block]:
    """Return a prompt's blocks, in the form that the log keeps."""
    content = [_read_block(block) for block in items(params, "prompt", dict)]
    if not any(block["type"] != "text" or block["text"].strip() for block in content):
        raise UsageError("prompt must be a list of content blocks, and not empty.")
    return content


def _read_block(block: Json) -> Block:
    match field(block, "type", str):
        case "text":
            return text_block(field(block, "text", str))
        case "image":
            return _image(field(block, "mimeType", str), field(block, "data", str))
        case "resource_link":
            return _file(field(block, "uri", str))
        case "resource":
            resource = field(block, "resource", dict)
            if "blob" not in resource:
                return {**_file(field(resource, "uri", str)), "text": field(resource, "text", str)}
            if resource.get("mimeType") in IMAGE_TYPES:
                return _image(resource["mimeType"], field(resource, "blob", str))
            return _file(field(resource, "uri", str))
        case other:
            raise UsageError(f"A prompt cannot hold a block of type {other!r}. Send text, images or files.")


def _image(mime_type: str, data: str) -> ImageBlock:
    mime_type = mime_type.lower().replace("/jpg", "/jpeg")
    if mime_type not in IMAGE_TYPES:
        raise UsageError(f"Models take no images of type {mime_type}. Send PNG, JPEG, GIF or WebP.")
    return {"type": "image", "mimeType": mime_type, "data": data}


def _file(uri: str) -> FileBlock:
    block: FileBlock = {"type": "file", "uri": uri}
    try:
        parts = urlsplit(uri)
    except ValueError:
        return block
    path = unquote(parts.path)
    if parts.scheme in ("file", "") and parts.netloc in ("", "localhost") and path.startswith("/") and "\0" not in path:
        block["path"] = path
    if lines := re.fullmatch(r"L?(\d{1,9})(?:[:-]L?(\d{1,9}))?", parts.fragment):
        block["lines"] = [int(lines[1]), int(lines[2] or lines[1])]
    return block

"""Turns what a server returns into text and images for the model."""

from __future__ import annotations

import base64
import re

from mcp import types

from dsh_acp.agent.tools import Result
from dsh_acp.session.content import Block, text_block
from dsh_acp.session.messages import Image
from dsh_acp.text.encoding import json_or_text, to_json
from dsh_tools.image import as_image


def of_resource(answer: types.ReadResourceResult) -> Result:
    return of_call(types.CallToolResult(content=[types.EmbeddedResource(resource=each) for each in answer.contents]))


def of_prompt(answer: types.GetPromptResult) -> list[Block]:
    """Join a prompt's messages into one. Those in the model's own voice are marked."""
    blocks: list[Block] = []
    for message in answer.messages:
        part = _part(message.content)
        if isinstance(part, Image):
            blocks.append(part.block())
        elif part.strip():
            blocks.append(text_block(part if message.role == "user" else f"<assistant>\n{part}\n</assistant>"))
    return blocks


def of_call(answer: types.CallToolResult) -> Result:
    parts = [_part(block) for block in answer.content]
    texts = [part for part in parts if isinstance(part, str)]
    if answer.structured_content is not None and not _repeats(answer.structured_content, texts):
        texts.append(to_json(answer.structured_content).decode())
    images = tuple(part for part in parts if isinstance(part, Image))
    text = "\n".join(texts) or ("(an image)" if images else "")
    return Result(f"MCP_TOOL_ERROR: {text}" if answer.is_error else text, answer.is_error, images)


def _repeats(data: object, texts: list[str]) -> bool:
    """Say whether the texts hold this data already. Servers wrap a value that is no object in one with one key."""
    parsed = list(map(json_or_text, texts))
    wrapped = list(data.values()) if isinstance(data, dict) and len(data) == 1 else []
    return bool(texts) and any(value in (texts, parsed, *texts, *parsed) for value in (data, *wrapped))


def _part(block: types.ContentBlock) -> str | Image:
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent():
            return _image(block.data, "An image")
        case types.ResourceLink():
            return f"[{block.name}]({block.uri}) {block.description or ''}".rstrip()
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return f'<resource uri="{resource.uri}">\n{resource.text}\n</resource>'
        case types.EmbeddedResource(resource=types.BlobResourceContents() as blob):
            if re.fullmatch(r"text/.*|application/(.*\+)?(json|xml)", blob.mime_type or ""):
                return f'<resource uri="{blob.uri}">\n{_decoded(blob.blob).decode(errors="replace")}\n</resource>'
            return _image(blob.blob, f"The resource {blob.uri}")
    return f"[Content of the type {block.type} was left out.]"


def _decoded(data: str) -> bytes:
    try:
        return base64.b64decode(data)
    except ValueError:
        return b""


def _image(data: str, what: str) -> str | Image:
    try:
        return as_image(_decoded(data))
    except ValueError as why:
        return f"[{what} was left out: it {why}.]"

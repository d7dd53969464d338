"""Rearranges the messages of Chat Completions for a template that is strict about their roles."""

from __future__ import annotations

from dsh_acp.session.content import text_block
from dsh_acp.text.encoding import Json


def without_system(messages: list[Json]) -> list[Json]:
    return [message | {"role": "user"} if message["role"] == "system" else message for message in messages]


def alternating(messages: list[Json], filler: Json) -> list[Json]:
    """Join a user's messages in a row, and put `filler`, a reply, between a result and a user's message."""
    arranged: list[Json] = []
    for message in messages:
        previous = arranged[-1] if arranged else {}
        roles = (previous.get("role"), message["role"])
        if roles == ("user", "user"):
            arranged[-1] = {"role": "user", "content": _joined(previous["content"], message["content"])}
        elif roles == ("tool", "user"):
            arranged += [filler, message]
        else:
            arranged.append(message)
    return arranged


def _joined(first: str | list[Json], second: str | list[Json]) -> str | list[Json]:
    if isinstance(first, str) and isinstance(second, str):
        return f"{first}\n\n{second}"
    return [*_parts(first), *_parts(second)]


def _parts(content: str | list[Json]) -> list[Json]:
    return [dict(text_block(content))] if isinstance(content, str) else content

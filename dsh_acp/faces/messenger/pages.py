"""Cuts Markdown into the pieces that fit a card."""

from __future__ import annotations

import re

FENCE = re.compile(r" {0,3}(`{3,20}|~{3,20})(\w{0,20})")
FENCE_ROOM = 64  # characters, to close a code block and open it again


def pages_of(text: str, limit: int) -> list[str]:
    """Cut between lines where that is possible. A code block that is cut is closed, and goes on in the next page."""
    room = limit - FENCE_ROOM
    pages = []
    page = fence = language = ""
    for line in text.splitlines(keepends=True):
        for start in range(0, len(line), room):
            piece = line[start : start + room]
            if page and len(page) + len(piece) > room:
                pages.append(f"{page.rstrip(chr(10))}\n{fence}".rstrip())
                page = f"{fence}{language}\n" if fence else ""
            page += piece
        if found := FENCE.match(line):
            if not fence:
                fence, language = found.groups()
            elif found[1].startswith(fence) and not found[2]:
                fence = ""
    return [*pages, page]


def fenced(text: str, language: str = "") -> str:
    longest = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest + 1)
    return f"{fence}{language}\n{text}\n{fence}"

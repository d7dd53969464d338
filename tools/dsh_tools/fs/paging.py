"""Decides how much one result of `read` holds."""

from __future__ import annotations

from collections.abc import Iterable

PAGE_BYTES = 45_000  # under the bound on any result, so that a page is never spilled
MAX_LINE = 10_000  # characters
MAX_BLOCK = 40_000  # characters of a notebook's cell, or of a PDF's page


def fitted(pieces: Iterable[str], max_length: int = MAX_LINE) -> tuple[list[str], bool]:
    """Take the lines or blocks that fit on a page, and at least one. Also says whether one of them was shortened."""
    shown: list[str] = []
    room = PAGE_BYTES
    cut = False
    for piece in pieces:
        short = piece if len(piece) <= max_length else f"{piece[:max_length]}[… the rest of this line is left out]"
        room -= len(short.encode(errors="replace")) + 9
        if room < 0 and shown:
            break
        shown.append(short)
        cut = cut or short is not piece
    return shown, cut

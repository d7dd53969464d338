"""Parts streaming Markdown into what is final, and what may still change."""

from __future__ import annotations

from typing import NamedTuple

from markdown_it import MarkdownIt

LONG_CODE = 12  # lines of an open code block, past which its start is taken as final
_parser = MarkdownIt().enable("table")


class Split(NamedTuple):
    """Holds both parts. With `joined`, the rest goes on with the same list or code block."""

    final: str
    rest: str
    joined: bool = False


def split_final(text: str) -> Split:
    """Take as final all blocks but the last, and of a list or a long code block all but its end."""
    lines = text.split("\n")
    whole_lines = "\n".join(lines[:-1])  # half a line can look like the start of any block
    tokens = [token for token in _parser.parse(whole_lines) if token.map and token.nesting >= 0]
    blocks = [token for token in tokens if token.level == 0]
    if not blocks:
        return Split("", text)
    last = blocks[-1]
    assert last.map
    start = last.map[0]
    if last.type == "fence" and last.map[1] - start > LONG_CODE and last.map[1] >= len(lines) - 1:
        cut = len(lines) - 3  # the last lines may close the block
        inside = range(cut, cut - LONG_CODE // 2, -1)
        cut = next((number for number in inside if not lines[number].strip()), cut)  # most strings end before a gap
        return Split("\n".join([*lines[:cut], last.markup]), "\n".join([lines[start], *lines[cut:]]), joined=True)
    items = [token.map[0] for token in tokens if token.type == "list_item_open" and token.level == 1 and token.map]
    joined = last.type == "bullet_list_open" and items[-1] > start
    cut = items[-1] if joined else start
    return Split("\n".join(lines[:cut]), "\n".join(lines[cut:]), joined)

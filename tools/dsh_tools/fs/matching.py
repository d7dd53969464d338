"""Finds the place that an edit names, or says why there is none."""

from __future__ import annotations

from dsh_acp.errors import ToolError
from dsh_acp.text.lines import lines_of, numbered

MAX_CHARACTERS = 32 * 2**20  # of a file after an edit
COMPARED_LINES = 5000


def replaced(text: str, old: str, new: str, *, everywhere: bool) -> str:
    if not old or old == new:
        problem = "old_string and new_string are the same" if old else "old_string is empty"
        raise ToolError("FS_BAD_EDIT", f"{problem}. Quote the text to replace, and give what should stand there.")
    first = text.find(old)
    if first < 0:
        raise ToolError("FS_NO_MATCH", f"old_string is not in the file. {nearest(text, old)}")
    if not everywhere and text.find(old, first + 1) >= 0:
        raise ToolError(
            "FS_AMBIGUOUS",
            f"old_string occurs more than once, on lines {_line_numbers(text, old)}. "
            "Quote more of the text around one place, or set replace_all.",
        )
    if len(text) + text.count(old) * (len(new) - len(old)) > MAX_CHARACTERS:
        raise ToolError("FS_TOO_LARGE", "The file would grow too large. Replace fewer places.")
    return text.replace(old, new)


def _line_numbers(text: str, old: str) -> str:
    found, line, at = list[str](), 1, 0
    while (place := text.find(old, at + bool(found))) >= 0:
        if len(found) == 10:
            return ", ".join([*found, "and more"])
        line, at = line + text.count("\n", at, place), place
        found.append(str(line))
    return ", ".join(found)


def nearest(text: str, old: str) -> str:
    from difflib import get_close_matches

    lines, wanted = lines_of(text), lines_of(old)
    keys, sought = ([" ".join(line[:200].split()) for line in each] for each in (lines, wanted))
    anchor = max(range(len(sought)), key=lambda index: len(sought[index]))
    words = set(sought[anchor].split())
    likely = sorted(dict.fromkeys(keys), key=lambda key: -len(words.intersection(key.split())))[:COMPARED_LINES]
    for match in get_close_matches(sought[anchor], likely, 1, 0.5):
        start = max(keys.index(match) - anchor, 0)
        shown = [line[:300] for line in lines[start : start + min(len(wanted), 30)]]
        return f"The nearest match follows; copy it exactly, with its whitespace.\n{numbered(shown, start + 1)}"
    return "Nothing in it comes close. Read it again."

"""Matches relative paths against the patterns that rules for agents name their files by."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase
from functools import lru_cache

MAX_ALTERNATIVES = 1000


def matches_glob(pattern: str, path: str) -> bool:
    """As in .gitignore, a pattern without a slash matches at any depth, and a folder covers all in it."""
    names = path.split("/")
    return any(_fits(steps, names) for steps in _alternatives(pattern))


@lru_cache(maxsize=1024)
def _alternatives(pattern: str) -> list[list[str]]:
    """Expand each `{a,b}`, and split at the slashes."""
    done = []
    pending = [pattern.removeprefix("./").rstrip("/") or "**"]
    for text in pending:
        braces = re.search(r"\{([^{},]*,[^{}]*)\}", text)
        if braces and len(pending) < MAX_ALTERNATIVES:
            pending += [text[: braces.start()] + each.strip() + text[braces.end() :] for each in braces[1].split(",")]
        else:
            done.append((text.lstrip("/") if "/" in pattern else f"**/{text}").split("/"))
    return done


def _fits(steps: list[str], names: list[str]) -> bool:
    reached = [0]
    for step in steps:
        if step == "**":
            reached = list(range(reached[0], len(names) + 1))
        else:  # brackets may also be a folder's name, as in `app/[id]`
            reached = [
                at + 1 for at in reached if at < len(names) and (names[at] == step or fnmatchcase(names[at], step))
            ]
        if not reached:
            return False
    return len(names) in reached or "*" not in steps[-1]

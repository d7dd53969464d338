"""Matches paths against the patterns of rules, which are read as in Claude Code."""

from __future__ import annotations

import glob
import os
import posixpath
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from dsh_acp.seams.documents import Workspace, is_under

Parts = list[str]


class PathPattern:
    """Matches the absolute paths that a pattern names in one workspace, and all that is under a folder that it names.

    A `wide` one is for rules that forbid. It ignores case, as macOS does, and takes each reading that is in doubt.
    """

    def __init__(self, pattern: str, workspace: Workspace, project_root: str, *, wide: bool) -> None:
        self._wide = wide
        self._readings = [
            (self._split(glob.escape(start)) + self._split(rest))
            for choice in _alternatives(pattern)
            for start, rest in _anchored(choice, workspace, project_root, wide)
        ]
        self._needles = list(map(_last_literal, self._readings))

    def matches(self, path: str) -> bool:
        if not any(map((path.casefold() if self._wide else path).__contains__, self._needles)):
            return False  # the usual case, for each rule and each file of a search
        parts = self._split(path)
        return any(self._fits(reading, parts) for reading in self._readings)

    def _split(self, path: str) -> Parts:
        return [part for part in (path.casefold() if self._wide else path).split("/") if part not in ("", ".")]

    def _fits(self, pattern: Parts, path: Parts) -> bool:
        reached = {0}  # how many parts of the path the pattern may have taken so far
        for wanted in pattern:
            if wanted == "**":
                reached = set(range(min(reached), len(path) + 1))
            else:
                reached = {at + 1 for at in reached if at < len(path) and fnmatchcase(path[at], wanted)}
            if not reached:
                return False
        names_folder = self._wide or not pattern or "*" not in pattern[-1]
        return names_folder or len(path) in reached


def _last_literal(pattern: Parts) -> str:
    """Return a text that each matching path holds."""
    literals = (text for part in reversed(pattern) for text in reversed(re.split(r"(?s)\[.*\]|[*?]", part)))
    return next(filter(None, literals), "")


def _alternatives(pattern: str) -> list[str]:
    """Expand lists such as `*.{pem,key}`."""
    if not (braces := re.search(r"\{([^{}]*,[^{}]*)\}", pattern)):
        return [pattern]
    before = pattern[: braces.start()]
    return [
        before + choice + rest for choice in braces[1].split(",") for rest in _alternatives(pattern[braces.end() :])
    ]


def _anchored(pattern: str, workspace: Workspace, project_root: str, wide: bool) -> Iterator[tuple[str, str]]:
    """Yield each folder that a pattern may start from, with the rest of the pattern."""
    if pattern.startswith("//"):
        yield "/", pattern
    elif home := re.match(r"(~|\$HOME|\$\{HOME\})(/|$)", pattern):
        yield os.path.realpath(os.path.expanduser("~")), pattern[home.end() :]
    elif pattern.startswith("/"):
        yield project_root, pattern
        if wide or any(is_under(pattern, root) for root in workspace.real_roots):
            yield "/", pattern
    elif wide and (pattern.startswith("**/") or "/" not in pattern.rstrip("/")):
        yield "/", f"**/{pattern}"
    elif "/" not in pattern.rstrip("/") and pattern.rstrip("/") != "..":
        yield from ((root, f"**/{pattern}") for root in workspace.real_roots)
    else:
        for start in {workspace.real_roots[0], workspace.cwd, project_root} if wide else workspace.real_roots[:1]:
            up, rest = re.findall(r"(?s)^((?:\.\.?(?:/|$))*)(.*)", pattern)[0]
            yield posixpath.normpath(posixpath.join(start, up)), rest


def is_safe_to_offer(path: str, *, writing: bool) -> bool:
    """Say whether "always" is safe for a folder: not for all of a home or a system, nor for writing to settings."""
    home = os.path.realpath(os.path.expanduser("~"))
    too_wide = path.count("/") < 2 or is_under(home, path)
    holds_settings = is_under(path, home) and re.match(r"/(\.|Library(/|$)|bin(/|$))", path.removeprefix(home))
    is_plain = path.isprintable() and not re.search(r"[*?\[{`]|\s$", path)  # so that its rule means only this folder
    return is_plain and not too_wide and not (writing and holds_settings)

"""The texts of files that were changed. Each is logged once, as its difference from the one before where it can be."""

from __future__ import annotations

from dsh_acp.text.diff import Hunk, hunks, patched
from dsh_acp.text.encoding import Json, digest

from .log import Event, Session


class Versions:
    def __init__(self) -> None:
        self.logged: dict[str, Json] = {}
        self.newest: dict[str, str] = {}  # for each file
        self._cached: tuple[str, list[str]] = ("", [])  # what keeps a long chain of edits from being walked again

    def apply(self, event: Event) -> None:
        if event.type == "fs/version":
            self.logged[event.data["version"]] = event.data
            self.newest[event.data["file"]] = event.data["version"]

    def text(self, version: str) -> str:
        chain, at = [], version
        while at != self._cached[0] and "text" not in self.logged[at]:
            chain.append(self.logged[at]["hunks"])
            at = self.logged[at]["base"]
        lines = self._cached[1] if at == self._cached[0] else self.logged[at]["text"].split("\n")
        for changes in reversed(chain):
            if len(changes) == 1:  # the usual edit, for which copying all lines would be most of the cost
                start, end, replacement = changes[0]
                lines[start:end] = replacement
            else:
                lines = patched(lines, [Hunk(*change) for change in changes])
        self._cached = (version, lines)
        return "\n".join(lines)


def log_version(session: Session, file: str, text: str | None) -> str | None:
    """Make sure that the log holds `text`, and return the name by which `Versions.text` finds it."""
    if text is None:
        return None
    versions, version = session.fold(Versions), digest(text)
    if version in versions.logged:
        return version
    if base := versions.newest.get(file):
        changes = [list(hunk) for hunk in hunks(versions.text(base).split("\n"), text.split("\n"))]
        session.append("fs/version", file=file, version=version, base=base, hunks=changes)
    else:
        session.append("fs/version", file=file, version=version, text=text)
    return version

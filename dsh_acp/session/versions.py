"""The texts of files that were changed. Each is logged once, as its difference from the one before where it can be."""

from __future__ import annotations

from typing import overload

from dsh_acp.text.diff import Hunk, hunks, patched
from dsh_acp.text.encoding import digest

from .events import FileVersion
from .log import Event, Session, TypedFold


class Versions(TypedFold, reads=[FileVersion]):
    """Rebuilds the text of any version that the log holds."""

    def __init__(self) -> None:
        self.logged: dict[str, FileVersion] = {}
        self.newest: dict[str, str] = {}  # for each file
        # The last text that was built, so that a long chain of edits is not walked again.
        self._cached_version = ""
        self._cached_lines: list[str] = []

    def apply(self, event: Event) -> None:
        if isinstance(logged := event.payload, FileVersion):
            self.logged[logged.version] = logged
            self.newest[logged.file] = logged.version

    def text(self, version: str) -> str:
        chain = []
        base = version
        while base != self._cached_version and self.logged[base].text is None:
            chain.append(self.logged[base].hunks)
            base = self.logged[base].base
        lines = self._cached_lines if base == self._cached_version else (self.logged[base].text or "").split("\n")
        for changes in reversed(chain):
            if len(changes) == 1:  # the usual edit, for which copying all lines would be most of the cost
                start, end, replacement = changes[0]
                lines[start:end] = replacement
            else:
                lines = patched(lines, [Hunk(*change) for change in changes])
        self._cached_version = version
        self._cached_lines = lines
        return "\n".join(lines)


@overload
def log_version(session: Session, file: str, text: str) -> str: ...
@overload
def log_version(session: Session, file: str, text: str | None) -> str | None: ...
def log_version(session: Session, file: str, text: str | None) -> str | None:
    """Make sure that the log holds `text`, and return the name by which `Versions.text` finds it."""
    if text is None:
        return None
    versions = session.fold(Versions)
    version = digest(text)
    if version in versions.logged:
        return version
    if base := versions.newest.get(file):
        changes = [list(hunk) for hunk in hunks(versions.text(base).split("\n"), text.split("\n"))]
        session.log(FileVersion(file=file, version=version, base=base, hunks=changes))
    else:
        session.log(FileVersion(file=file, version=version, text=text))
    return version

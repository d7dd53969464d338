"""Keeps which settings of which projects the user has seen and trusted, in `$DSH_HOME/trust.json`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from dsh_acp.errors import UsageError
from dsh_acp.home import changing_json, read_json
from dsh_acp.text.encoding import Json, lookup

from .settings import SettingsFile
from .showing import listed

FILE = "trust.json"
WARNING = "Hooks, servers and plugins run outside the sandbox, with all your rights."


class Trust:
    """Holds the record of one project, as it was when this was made. A record that cannot be read trusts nothing."""

    def __init__(self, home: Path, root: str) -> None:
        self._path = home / FILE
        self._root = root
        self.record: Json = {}
        with suppress(UsageError):
            self.record = read_json(self._path).get(root, {})

    def objection(self, file: SettingsFile) -> str:
        """Say why a file is not trusted, or "" if it is, or needs no trust."""
        if not file.fingerprint:
            return ""
        if not (trusted := lookup(self.record, [file.name, "settings"])):
            return "you have not trusted it"
        if trusted != file.fingerprint:
            return "it has changed since you trusted it"
        changed = (
            path for path, now in file.scripts.items() if lookup(self.record, [file.name, "scripts", path]) != now
        )
        return next((f"{path} has changed since you trusted it" for path in changed), "")

    def grant(self, files: Sequence[SettingsFile]) -> None:
        with changing_json(self._path) as stored:
            stored[self._root] = {file.name: {"settings": file.fingerprint, "scripts": file.scripts} for file in files}

    def revoke(self) -> None:
        with changing_json(self._path) as stored:
            stored.pop(self._root, None)

    def overview(self, files: Sequence[SettingsFile]) -> str:
        """List all that the files would do, and all of them that would be left out."""
        sections = []
        for file in files:
            state = self.objection(file) or ("trusted" if file.fingerprint else "it needs no trust")
            narrowing = (
                f"{rule.verdict} {rule.text} (needs no trust)" for rule in file.rules if rule.verdict != "allow"
            )
            problems = (f"! {problem}" for problem in (*file.faults, *file.notes))
            sections.append(listed(f"{file.name} ({state})", [*file.described(), *narrowing, *problems]))
        return "\n\n".join(sections)

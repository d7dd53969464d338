"""Remembers across restarts which messages were handled, and the session of each place."""

from __future__ import annotations

from pathlib import Path

from pydantic import BaseModel

from dsh_acp import DshError, write_private

from .service import Place

MAX_HANDLED = 2000  # a service delivers a message again for some hours at most


class Binding(BaseModel):
    """Says what a place works on."""

    cwd: str
    session: str = ""  # none yet


class _Stored(BaseModel):
    """Is the form of the file."""

    handled: list[str] = []
    places: dict[str, Binding] = {}


class Memory:
    """Writes each change through to one file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._stored = _Stored.model_validate_json(path.read_bytes()) if path.exists() else _Stored()
        except (OSError, ValueError):
            raise DshError(f"{path} cannot be read. Delete it to go on; the sessions stay, for /resume.") from None

    def is_new(self, message: str) -> bool:
        """Return true once for each message."""
        if message in self._stored.handled:
            return False
        self._stored.handled = [*self._stored.handled, message][-MAX_HANDLED:]
        self._save()
        return True

    def binding(self, place: Place) -> Binding | None:
        return self._stored.places.get("/".join(place))

    def bind(self, place: Place, binding: Binding) -> None:
        self._stored.places["/".join(place)] = binding
        self._save()

    def _save(self) -> None:
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_private(self._path, self._stored.model_dump_json().encode())
        except OSError as error:
            raise DshError(f"Cannot write {self._path}: {error.strerror}.") from None

"""Holds the reply that is streaming."""

from __future__ import annotations

from dsh_acp.seams.llm import Delta
from dsh_acp.session.events import PartialReply
from dsh_acp.session.log import Session


class Draft:
    """Collects the pieces of a reply, and logs those that are new when it is asked to."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._pieces: list[Delta] = []
        self._saved = 0  # how many pieces the log has

    @property
    def text(self) -> str:
        return _joined(self._pieces, "text")

    @property
    def reasoning(self) -> str:
        return _joined(self._pieces, "reasoning")

    @property
    def unsaved(self) -> bool:
        return len(self._pieces) > self._saved

    def add(self, delta: Delta) -> None:
        if delta.kind != "restart":
            self._pieces.append(delta)
            return
        if self._saved:
            self._session.log(PartialReply(restart=True))
        self.clear()

    def save(self) -> None:
        new = self._pieces[self._saved :]
        self._saved = len(self._pieces)
        if new:
            self._session.log(PartialReply(text=_joined(new, "text"), reasoning=_joined(new, "reasoning")))

    def clear(self) -> None:
        self._pieces = []
        self._saved = 0


def _joined(pieces: list[Delta], kind: str) -> str:
    return "".join(piece.text for piece in pieces if piece.kind == kind)

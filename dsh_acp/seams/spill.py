"""Where text goes that is too long for a result."""

from __future__ import annotations

from typing import Protocol

from dsh_acp.kernel import Key

RESULT_LIMIT = 50_000  # bytes


class SpillFile(Protocol):
    @property
    def note(self) -> str:
        """Tells the model where the text is, or why it is not."""

    def write(self, data: bytes) -> None:
        """Append UTF-8 text. What does not fit is dropped, and `note` says so."""


class Spill(Protocol):
    def open(self, session_id: str, name: str) -> SpillFile:
        """Create a new file that the model may read unasked. It needs no closing."""


SPILL = Key[Spill]("spill", "Keeps the whole of an output of which the model gets only the head and the tail.")


def join_ends(head: bytes, left_out: int, tail: bytes, file: SpillFile | None) -> str:
    """Return what the model gets of a text that is too long. A character that was cut in two is dropped."""
    gap = f"[… {left_out:,} bytes left out. {file.note if file else 'They were not kept.'}]"
    return f"{head.decode(errors='ignore')}\n{gap}\n{tail.decode(errors='ignore')}"

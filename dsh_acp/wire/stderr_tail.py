"""Keeps what a child process last wrote to stderr, which usually says why it failed."""

from __future__ import annotations

from collections.abc import Iterable

from dsh_acp.seams.subprocess import Process
from dsh_acp.text.secrets import masked

KEPT_BYTES = 16_000  # far more than is shown, so that a secret at the edge is still whole when it is masked
SHOWN_CHARACTERS = 600


class StderrTail:
    """Drains a child's stderr, so that the child never blocks on it, and remembers the end."""

    def __init__(self) -> None:
        self._data = b""

    async def follow(self, process: Process) -> None:
        """Read until stderr ends. It can be cancelled, and called again."""
        while chunk := await process.read_errors():
            self._data = (self._data + chunk)[-KEPT_BYTES:]

    def text(self, secrets: Iterable[str | None] = ()) -> str:
        return masked(self._data.decode(errors="replace"), secrets).strip()[-SHOWN_CHARACTERS:]

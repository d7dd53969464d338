"""What a session has changed in the workspace."""

from __future__ import annotations

from typing import Protocol

from dsh_acp.kernel import Key
from dsh_acp.session.log import Session

from .approval import Diff


class Changes(Protocol):
    """Reads a session's changes from its log and the snapshots, so the session need not be open here."""

    async def of(self, session: Session) -> list[Diff]:
        """Return, for each file, what edits and commands changed and no undo took back.

        Paths are absolute. A deleted file has an empty `after`. A binary file or a link is one line that describes it.
        """


CHANGES = Key[Changes]("changes", "What a session has changed, file by file.")

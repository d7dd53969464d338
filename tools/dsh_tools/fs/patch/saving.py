"""Saves the changes of a patch: all of them, or none."""

from __future__ import annotations

from collections.abc import Sequence

import anyio

from dsh_acp.agent.tools import Call
from dsh_acp.errors import ToolError
from dsh_acp.seams.documents import DOCUMENTS, Change, Saved
from dsh_acp.workspace.documents import rebased
from dsh_acp.workspace.files import Traits, save_change, traits_of

TIMEOUT = 30  # seconds for one write, during which a cancel waits


async def save_all(call: Call, changes: Sequence[Change]) -> dict[Change, Saved]:
    """Check every file against the user's typing, then write. If a write fails, take the earlier ones back."""
    agent = call.agent
    documents = call.ctx[DOCUMENTS]
    for change in changes:
        now = await documents.read(agent.workspace, change.before.location, change.before.encoding)
        rebased(change, now, agent.workspace.shorten(now.location.path))
    # Deletions come last, so that a file that is moved is always somewhere.
    pending = [change for change in changes if change.after is not None]
    pending += [change for change in changes if change.after is None and change.before.text is not None]
    traits = {change: await traits_of(agent, change.before) for change in pending if change.after is None}
    await anyio.lowlevel.checkpoint_if_cancelled()
    done: dict[Change, Saved] = {}
    try:
        for change in pending:
            done[change] = await _save(call, change)
    except ToolError as error:
        kept = [
            saved for change, saved in reversed(done.items()) if not await _take_back(call, saved, traits.get(change))
        ]
        if not kept:
            raise
        names = ", ".join(agent.workspace.shorten(saved.before.location.path) for saved in kept)
        raise ToolError(
            "PATCH_INCOMPLETE", f"{error} These files were changed, and cannot be restored: {names}."
        ) from None
    return done


async def _save(call: Call, change: Change) -> Saved:
    with anyio.move_on_after(TIMEOUT, shield=True):
        return await save_change(call.agent, call.ctx[DOCUMENTS], change, call.id)
    raise ToolError("FS_IO_ERROR", f"The write of {change.before.location.path} did not end. Read it to see its state.")


async def _take_back(call: Call, saved: Saved, deleted: Traits | None) -> bool:
    text = deleted.raw if deleted else saved.before.text
    try:
        await _save(call, Change(saved.after, lambda: text, whole=False, mode=deleted.mode if deleted else None))
    except ToolError:
        return False
    return True

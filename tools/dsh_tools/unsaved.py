"""For tools that see the disk, where the user may be looking at something newer."""

from dsh_acp.agent.tools import Call
from dsh_acp.seams.documents import DOCUMENTS

MAX_NAMED = 20


def unsaved_note(call: Call) -> str:
    documents = call.ctx.get(DOCUMENTS)
    workspace = call.agent.workspace
    if not (paths := sorted(documents.unsaved(workspace)) if documents else []):
        return ""
    names = ", ".join(map(workspace.shorten, paths[:MAX_NAMED])) + (", …" if paths[MAX_NAMED:] else "")
    return f"[This saw the disk. These files have unsaved changes in the editor, which only read shows: {names}]"

"""An agent's way to text files: it remembers their encodings, and logs each change."""

from __future__ import annotations

from dsh_acp.agent.agent import Agent
from dsh_acp.seams.documents import Change, Document, Documents, Location, Saved
from dsh_acp.session.events import FileChanged, FileEncoding
from dsh_acp.session.log import Event
from dsh_acp.session.versions import log_version
from dsh_acp.text.lines import plain


class Encodings:
    """Remembers the encoding that was last named for each file."""

    def __init__(self) -> None:
        self.of_file: dict[str, str] = {}

    def apply(self, event: Event) -> None:
        if isinstance(named := event.payload, FileEncoding):
            self.of_file[named.file] = named.encoding


async def read_document(agent: Agent, documents: Documents, place: Location, encoding: str | None = None) -> Document:
    """Read a file in the encoding that is named now, else in the one that was last named for it."""
    known = agent.session.fold(Encodings).of_file.get(place.real, "utf-8")
    document = await documents.read(agent.workspace, place, encoding or known)
    if document.encoding != known:
        agent.session.log(FileEncoding(file=place.real, encoding=document.encoding))
    return document


async def save_change(agent: Agent, documents: Documents, change: Change, call_id: str) -> Saved:
    """Commit a call's change. A subagent's is also logged by the agents above it, so that their undo covers it."""

    def record(saved: Saved) -> None:
        path, file = saved.before.location
        owner: Agent | None = agent
        while owner:
            changed = FileChanged(
                id=call_id,
                path=path,
                file=file,
                encoding=saved.before.encoding,
                before=log_version(owner.session, file, saved.before.text),
                written=log_version(owner.session, file, saved.written and plain(saved.written)),
                after=log_version(owner.session, file, saved.after.text),
                by=None if owner is agent else agent.id,
                whole=change.whole,
                exact=saved.after.text == plain(change.after or ""),
            )
            owner.session.log(changed)
            owner = owner.parent

    return await documents.commit(agent.workspace, change, record)

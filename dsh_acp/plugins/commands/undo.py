"""`/undo` and `/diff`. Both work from the log, and never touch git."""

from __future__ import annotations

from typing import NamedTuple

from dsh_acp.agent.agent import Agent
from dsh_acp.agent.commands import COMMANDS, Command
from dsh_acp.errors import ToolError
from dsh_acp.kernel import Context, plugin
from dsh_acp.seams.documents import DOCUMENTS, Change, Documents
from dsh_acp.session.content import text_block
from dsh_acp.session.events import ChangesUndone, FileChanged, TurnStarted, UserMessage
from dsh_acp.session.log import Event
from dsh_acp.session.versions import Versions
from dsh_acp.text.diff import diff_text, merge
from dsh_acp.text.excerpts import fenced, head_and_tail
from dsh_acp.text.lines import styled_like

LONGEST_DIFF = 100_000  # characters for one file


class Logged(NamedTuple):
    """Places a change in the log."""

    seq: int
    change: FileChanged


class Versioned(NamedTuple):
    """Names the versions around a change. None means that there was no file."""

    before: str | None
    written: str | None
    saved: str | None


class Changes:
    """Keeps the changes that are not undone: by turn, then by file."""

    def __init__(self) -> None:
        self.turns: dict[int, dict[str, list[Logged]]] = {}
        self.left: list[Logged] = []  # those that an undo could not take back
        self._turn = 0

    def apply(self, event: Event) -> None:
        match event.payload:
            case TurnStarted():
                self._turn = event.seq
            case FileChanged() as change:
                files = self.turns.setdefault(self._turn, {})
                files.setdefault(change.file, []).append(Logged(event.seq, change))
            case ChangesUndone(turn=turn, left=left):
                files = self.turns.pop(turn)
                self.left += [logged for file in left for logged in files[file]]


def _joined(changes: list[Logged]) -> list[Versioned]:
    """Join the changes between which nobody else touched the file."""
    runs: list[Versioned] = []
    for _, change in changes:
        if runs and runs[-1].written == runs[-1].saved == change.before:
            runs[-1] = Versioned(runs[-1].before, change.written, change.after)
        else:
            runs.append(Versioned(change.before, change.written, change.after))
    return runs


def _text(versions: Versions, version: str | None) -> str:
    return versions.text(version) if version else ""


def reverted(versions: Versions, changes: list[Logged], text: str | None) -> str | None:
    """Return `text` without these changes, and with all others. Raise ValueError if they cannot be parted."""
    for run in reversed(_joined(changes)):
        written = _text(versions, run.written)
        saved = _text(versions, run.saved or run.written)
        if run.before is None:
            if text not in (None, written, saved):
                raise ValueError("it was changed after the agent created it")
            text = None
            continue
        if run.written is None:
            if text not in (None, versions.text(run.before)):
                raise ValueError("it was created again after the agent deleted it")
            text = versions.text(run.before)
            continue
        if text is None:
            raise ValueError("it was deleted since")
        # What the save added may be typing, and is kept where it can be. Mere spacing is a formatter's.
        bases = [saved] if "".join(written.split()) == "".join(saved.split()) else [written, saved]
        merges = [merge(base, versions.text(run.before), text) for base in bases]
        if (text := next((each for each in merges if each is not None), None)) is None:
            raise ValueError("the same lines were changed since")
    return text


async def restore(agent: Agent, documents: Documents, changes: list[Logged]) -> str:
    last = changes[-1].change
    place = await documents.locate(agent.workspace, last.path)
    if place.real != last.file:
        raise ValueError("its path leads to another file now")
    now = await documents.read(agent.workspace, place, last.encoding)
    text = reverted(agent.session.fold(Versions), changes, now.text)
    deletion = next((change for _, change in changes if change.raw), None)
    if text != now.text:
        if deletion and deletion.raw and text and now.text is None:
            text = styled_like(agent.session.fold(Versions).text(deletion.raw), text)
        change = Change(now, lambda: text, whole=False, mode=deletion.mode if deletion else None)
        await documents.commit(agent.workspace, change, lambda saved: None)
    return "Removed" if text is None else "Restored"


async def show_diff(agent: Agent, argument: str) -> str:
    state = agent.session.fold(Changes)
    versions = agent.session.fold(Versions)
    standing = [logged for turn in state.turns.values() for file in turn.values() for logged in file]
    by_file: dict[str, list[Logged]] = {}
    for logged in sorted([*state.left, *standing], key=lambda logged: logged.seq):
        by_file.setdefault(logged.change.file, []).append(logged)
    shown = []
    for changes in by_file.values():
        first, last = changes[0].change, changes[-1].change
        after = _text(versions, last.after or last.written)
        try:
            before = reverted(versions, changes, after if last.written else None)
        except ValueError:
            before = first.before and versions.text(first.before)
        if (body := diff_text(before or "", after)) or (before is None) != (last.written is None):
            name = agent.workspace.shorten(last.path)
            heading = f"--- {'/dev/null' if before is None else name}\n+++ {name if last.written else '/dev/null'}\n"
            shown.append(fenced(heading + head_and_tail(body, LONGEST_DIFF), "diff"))
    return "\n\n".join(shown) or "This session has changed no file with write or edit."


@plugin(inject=[COMMANDS], uses=[DOCUMENTS])
def apply(ctx: Context) -> None:
    async def undo(agent: Agent, argument: str) -> str:
        turns = agent.session.fold(Changes).turns
        if not turns:
            return "There is nothing to undo. Only changes made with write, edit and apply_patch can be undone."
        turn = max(turns)
        lines = []
        left = []
        stuck: set[str] = set()  # the calls whose deletion stands
        # Deleted files come back first: where one cannot, the file that it was moved to has to stay.
        for file, changes in sorted(turns[turn].items(), key=lambda item: item[1][-1].change.written is not None):
            first, last = changes[0].change, changes[-1].change
            name = agent.workspace.shorten(last.path)
            try:
                if first.before is None and first.id in stuck:
                    raise ValueError("it may hold the text of a file that could not be brought back")
                lines.append(f"- {await restore(agent, ctx[DOCUMENTS], changes)} `{name}`.")
            except (ValueError, ToolError) as why:
                lines.append(f"- Left `{name}` as it is: {why}".removesuffix(".") + ".")
                left.append(file)
                if last.written is None:
                    stuck.add(last.id)
        report = "\n".join(lines)
        told = f"The user undid your latest changes. Do not make them again unless asked.\n{report}"
        agent.session.log(ChangesUndone(turn=turn, left=left))
        agent.session.log(UserMessage(source="undo", content=[text_block(told)]))
        return report

    ctx[COMMANDS].register(Command("undo", "Take back the edits of the last turn that made any", undo))
    ctx[COMMANDS].register(Command("diff", "Show what this session has changed", show_diff))

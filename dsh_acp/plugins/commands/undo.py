"""`/undo` and `/diff`. Both work from the log, and never touch git."""

from __future__ import annotations

from dsh_acp.agent.agent import Agent
from dsh_acp.agent.commands import COMMANDS, Command
from dsh_acp.errors import ToolError
from dsh_acp.kernel import Context, plugin
from dsh_acp.seams.documents import DOCUMENTS, Change, Documents
from dsh_acp.session.log import Event
from dsh_acp.session.messages import text_block
from dsh_acp.session.versions import Versions
from dsh_acp.text.diff import diff_text, merge
from dsh_acp.text.encoding import Json
from dsh_acp.text.excerpts import fenced, head_and_tail

LONGEST_DIFF = 100_000  # characters for one file


class Changes:
    """The changes that are not undone: by turn, then by file."""

    def __init__(self) -> None:
        self.turns: dict[int, dict[str, list[Json]]] = {}
        self.left: list[Json] = []  # those that an undo could not take back
        self._turn = 0

    def apply(self, event: Event) -> None:
        match event.type:
            case "turn/start":
                self._turn = event.seq
            case "fs/changed":
                change = {**event.data, "seq": event.seq}
                self.turns.setdefault(self._turn, {}).setdefault(change["file"], []).append(change)
            case "fs/undone":
                files = self.turns.pop(event.data["turn"])
                self.left += [change for file in event.data["left"] for change in files[file]]


def _joined(changes: list[Json]) -> list[Json]:
    """Changes between which nobody else touched the file, as one."""
    runs = changes[:1]
    for change in changes[1:]:
        if runs[-1]["written"] == runs[-1].get("after") == change.get("before"):
            runs[-1] = {**runs[-1], "written": change["written"], "after": change.get("after")}
        else:
            runs.append(change)
    return runs


def reverted(versions: Versions, changes: list[Json], text: str | None) -> str | None:
    """`text` without these changes, and with all others. Raises ValueError, saying why, if they cannot be parted."""
    for change in reversed(_joined(changes)):
        written, saved = versions.text(change["written"]), versions.text(change.get("after") or change["written"])
        if "before" not in change:
            if text not in (None, written, saved):
                raise ValueError("it was changed after the agent created it")
            text = None
            continue
        if text is None:
            raise ValueError("it was deleted since")
        # What the save added may be typing, and is kept where it can be. Mere spacing is a formatter's.
        bases = [saved] if "".join(written.split()) == "".join(saved.split()) else [written, saved]
        merges = [merge(base, versions.text(change["before"]), text) for base in bases]
        if (text := next((each for each in merges if each is not None), None)) is None:
            raise ValueError("the same lines were changed since")
    return text


async def restore(agent: Agent, documents: Documents, changes: list[Json]) -> str:
    last, workspace = changes[-1], agent.workspace
    place = await documents.locate(workspace, last["path"])
    if place.real != last["file"]:
        raise ValueError("its path leads to another file now")
    now = await documents.read(workspace, place, last["encoding"])
    text = reverted(agent.session.fold(Versions), changes, now.text)
    if text != now.text:
        await documents.commit(workspace, Change(now, lambda: text, whole=False), lambda saved: None)
    return "Removed" if text is None else "Restored"


async def show_diff(agent: Agent, argument: str) -> str:
    state, versions = agent.session.fold(Changes), agent.session.fold(Versions)
    every = [*state.left, *(change for turn in state.turns.values() for file in turn.values() for change in file)]
    by_file: dict[str, list[Json]] = {}
    for change in sorted(every, key=lambda change: change["seq"]):
        by_file.setdefault(change["file"], []).append(change)
    shown = []
    for changes in by_file.values():
        after = versions.text(changes[-1].get("after") or changes[-1]["written"])
        try:
            before = reverted(versions, changes, after)
        except ValueError:
            before = versions.text(changes[0]["before"]) if "before" in changes[0] else None
        if (body := diff_text(before or "", after)) or before is None:
            name = agent.workspace.shorten(changes[-1]["path"])
            heading = f"--- {'/dev/null' if before is None else name}\n+++ {name}\n"
            shown.append(fenced(heading + head_and_tail(body, LONGEST_DIFF), "diff"))
    return "\n\n".join(shown) or "This session has changed no file with write or edit."


@plugin(inject=[COMMANDS], uses=[DOCUMENTS])
def apply(ctx: Context) -> None:
    async def undo(agent: Agent, argument: str) -> str:
        turns = agent.session.fold(Changes).turns
        if not turns:
            return "There is nothing to undo. Only changes made with write and edit can be undone."
        turn, lines, left = max(turns), [], []
        for file, changes in turns[turn].items():
            name = agent.workspace.shorten(changes[-1]["path"])
            try:
                lines.append(f"- {await restore(agent, ctx[DOCUMENTS], changes)} `{name}`.")
            except (ValueError, ToolError) as why:
                lines.append(f"- Left `{name}` as it is: {why}".removesuffix(".") + ".")
                left.append(file)
        report = "\n".join(lines)
        told = f"The user undid your latest changes. Do not make them again unless asked.\n{report}"
        agent.session.append("fs/undone", turn=turn, left=left)
        agent.session.append("user/message", source="undo", content=[text_block(told)])
        return report

    ctx[COMMANDS].register(Command("undo", "Take back the edits of the last turn that made any", undo))
    ctx[COMMANDS].register(Command("diff", "Show what this session has changed", show_diff))

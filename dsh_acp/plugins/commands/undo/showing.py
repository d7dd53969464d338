"""Shows the changes that stand."""

from __future__ import annotations

import os
import stat
from collections.abc import AsyncIterator
from typing import NamedTuple

from dsh_acp.agent.agent import Agent
from dsh_acp.seams.approval import Diff
from dsh_acp.session.log import Session
from dsh_acp.text.diff import diff_text
from dsh_acp.text.encoding import digest
from dsh_acp.text.excerpts import fenced, head_and_tail
from dsh_acp.workspace.transitions import LINK, Conflict, State, moved

from .ledger import Ledger, by_file
from .states import stories
from .watcher import Watcher

MAX_FILE_DIFF = 100_000  # characters
MAX_DIFF = 1_000_000  # characters, past which files are only counted


class NetChange(NamedTuple):
    """Sums up the session's changes to one file, without the user's."""

    path: str
    before: str | None
    after: str | None
    remark: str = ""  # on what the texts do not show


async def net_changes(watcher: Watcher, session: Session) -> AsyncIterator[NetChange]:
    async for story in stories(watcher, session, list(by_file(session.fold(Ledger).standing).values())):
        try:
            steps = story.steps()
        except Conflict:
            yield NetChange(story.path, "", "[Changed by a command. Its snapshot is no longer kept.]\n")
            continue
        after = steps[-1].saved
        try:
            before = moved(after, story.backward())
        except Conflict:
            before = steps[0].before
        change = NetChange(story.path, _shown(before), _shown(after), _remark(before, after))
        if change.before != change.after or change.remark:
            yield change


async def diffs_of(watcher: Watcher, session: Session) -> list[Diff]:
    return [Diff(each.path, each.before, each.after or "") async for each in net_changes(watcher, session)]


async def show_diff(watcher: Watcher, agent: Agent) -> str:
    shown = []
    size = 0
    unshown = 0
    async for path, before, after, remark in net_changes(watcher, agent.session):
        if size > MAX_DIFF:
            unshown += 1
            continue
        name = agent.workspace.shorten(path)
        heading = f"--- {'/dev/null' if before is None else name}\n+++ {'/dev/null' if after is None else name}\n"
        body = head_and_tail(diff_text(before or "", after or ""), MAX_FILE_DIFF)
        shown.append(fenced(heading + "\n".join(filter(None, [remark, body])), "diff"))
        size += len(shown[-1])
    if unshown:
        shown.append(f"{unshown:,} more files have changed.")
    gaps = dict.fromkeys(gap for turn in agent.session.fold(Ledger).turns.values() for gap in turn.unknown)
    shown += [f"Not shown: {gap}." for gap in gaps]
    return "\n\n".join(shown) or "This session has changed no file, unless git ignores it."


def _shown(state: State | None) -> str | None:
    if state is None or state.text is not None:
        return state and state.text
    data = state.data or b""
    if state.mode == LINK:
        return f"[A link to {os.fsdecode(data)}]\n"
    return f"[A binary file of {len(data):,} bytes, {digest(data.decode('latin-1'))[:8]}]\n"


def _remark(before: State | None, after: State | None) -> str:
    if not (before and after and before.mode and after.mode) or LINK in (before.mode, after.mode):
        return ""
    if before.mode != after.mode:
        return f"mode {stat.S_IMODE(before.mode):o} -> {stat.S_IMODE(after.mode):o}"
    restyled = before.text is not None and before.text == after.text and before.data != after.data
    return "line ends or BOM changed" if restyled and before.data and after.data else ""

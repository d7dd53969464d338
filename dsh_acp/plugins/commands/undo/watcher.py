"""Takes a snapshot before and after each command, and logs how they differ."""

from __future__ import annotations

import logging
import posixpath
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import anyio

from dsh_acp.agent.agent import Agent
from dsh_acp.agent.tools import Call, Result
from dsh_acp.errors import DshError
from dsh_acp.kernel import Config, Next, Positive
from dsh_acp.seams.documents import is_under
from dsh_acp.session.events import CommandChanged, CommandWatched, FileChanged
from dsh_acp.session.log import Event
from dsh_acp.session.payload import Payload

if TYPE_CHECKING:
    from dsh_acp.workspace.snapshots import Comparison, Snapshot, SnapshotStore

MAX_CHANGED = 20_000  # files in one command
RETRY_AFTER = 300  # seconds for which a folder that could not be recorded is not tried again
log = logging.getLogger("dsh")


class UndoConfig(Config):
    """Bounds the snapshots around commands."""

    snapshots: bool = True
    max_file_bytes: Positive = 10_000_000
    max_store_bytes: Positive = 1_000_000_000  # for each workspace
    keep_days: Positive = 14


class Watcher:
    """Records what commands do to the workspace."""

    def __init__(self, home: Path, config: UndoConfig) -> None:
        self._home = home
        self._config = config
        self._stores: dict[str, SnapshotStore] = {}
        self._failures: dict[str, tuple[float, str]] = {}  # when, and why

    def store(self, root: str) -> SnapshotStore:
        from dsh_acp.workspace.snapshots import Limits, SnapshotStore

        if root not in self._stores:
            limits = Limits(self._config.max_file_bytes, self._config.max_store_bytes, self._config.keep_days)
            self._stores[root] = SnapshotStore(self._home, root, limits)
        return self._stores[root]

    async def watch(self, call: Call, next: Next[Call, Result]) -> Result:
        if call.intent.runs is None or (call.confinement and call.confinement.read_only):
            return await next(call)
        agent = call.agent
        before = {root: await self._before(agent, root) for root in _outermost(agent.workspace.real_roots)}
        since = len(agent.root.session.entries)
        _log(agent, CommandWatched(id=call.id))
        try:
            return await next(call)
        finally:
            with anyio.CancelScope(shield=True):  # a cancelled command has had effects too
                for root, snapshot in before.items():
                    _log(agent, await self._after(call, root, snapshot, since))

    async def _before(self, agent: Agent, root: str) -> Snapshot | str:
        """Return a snapshot, or why there is none."""
        if not self._config.snapshots:
            return "snapshots are switched off"
        if not agent.workspace.local:
            return "the files are on another machine"
        if root in self._failures and anyio.current_time() < self._failures[root][0] + RETRY_AFTER:
            return self._failures[root][1]
        try:
            return await anyio.to_thread.run_sync(self.store(root).take, abandon_on_cancel=True)
        except (DshError, OSError) as error:
            if root not in self._failures:
                agent.root.notify(f"/undo cannot take back what commands do in {root}: {error}.", "warning")
            self._failures[root] = (anyio.current_time(), str(error))
            return str(error)

    async def _after(self, call: Call, root: str, before: Snapshot | str, since: int) -> CommandChanged:
        if isinstance(before, str):
            return CommandChanged(id=call.id, root=root, problem=before)
        try:
            found = await anyio.to_thread.run_sync(self._compare, self.store(root), before)
        except (DshError, OSError) as error:
            return CommandChanged(id=call.id, root=root, problem=str(error))
        if len(found.files) > MAX_CHANGED:
            return CommandChanged(id=call.id, root=root, problem=f"one changed over {MAX_CHANGED:,} files")
        files = list(_not_yet_logged(found, root, call.agent.root.session.entries[since:]))
        unnamable = [each for each in files if not _is_text(each[0])]
        problem = "a file's name is not UTF-8" if unnamable else ""
        files = [each for each in files if _is_text(each[0])]
        return CommandChanged(id=call.id, root=root, files=files, left_out=found.left_out, problem=problem)

    def _compare(self, store: SnapshotStore, before: Snapshot) -> Comparison:
        found = store.compare(before, store.take())
        try:
            store.clean_if_due()
        except (DshError, OSError) as error:
            log.warning("The snapshots could not be cleaned: %s", error)
        return found


def _not_yet_logged(found: Comparison, root: str, meanwhile: Sequence[Event]) -> Iterator[list[str | None]]:
    """Leave out what other calls recorded while this one ran: those of a program, or of a subagent beside it."""
    edited = set()
    recorded: dict[str, str | None] = {}
    for event in meanwhile:
        match event.payload:
            case FileChanged(file=file):
                edited.add(file)
            case CommandChanged() as other if other.root == root:
                recorded |= {name: after for name, _, after in other.files}
    for name, (before, after) in found.files.items():
        before = recorded.get(name, before)
        if before != after and posixpath.join(root, name) not in edited:
            yield [name, before, after]


def _is_text(name: str | None) -> bool:
    return name is not None and name.encode(errors="replace").decode() == name


def _outermost(roots: Sequence[str]) -> list[str]:
    return [root for root in roots if not any(other != root and is_under(root, other) for other in roots)]


def _log(agent: Agent | None, payload: Payload) -> None:
    """Log for the agents above a subagent too, so that their undo covers it."""
    while agent:
        if not agent.session.sealed:
            agent.session.log(payload)
        agent = agent.parent

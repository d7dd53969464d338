"""Takes the snapshot of a live session, with the work of its subagents, past and present."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from dsh_acp.errors import DshError
from dsh_acp.seams.store import Store
from dsh_acp.session.events import SubagentStarted
from dsh_acp.session.log import Event, Session, TypedFold
from dsh_acp.session.structure import check, repair

from .live import LiveSession
from .narrator import thread_of
from .view import Snapshot


class Subagents(TypedFold, reads=[SubagentStarted]):
    """Lists the sessions of the subagents that a session has started, each with the seq of its start."""

    def __init__(self) -> None:
        self.started: list[tuple[int, SubagentStarted]] = []

    def apply(self, event: Event) -> None:
        if event.type == SubagentStarted.type and isinstance(started := event.payload, SubagentStarted):
            self.started.append((event.seq, started))


async def take_snapshot(live: LiveSession, store: Store, since: int) -> Snapshot:
    """Return the view from a seq on. Nothing is awaited after the logs are at hand, so no update can slip by."""
    agent = live.agent
    logs = await _subagents_logs(agent.session, since, store, live.subagents)
    thread = thread_of(agent.session, logs, since)
    for session in (live, *live.subagents):
        for item in session.narrator.open_items(session.agent.draft):
            thread.apply(item)
    readers = live.readers
    return Snapshot(
        session=agent.id,
        cwd=agent.workspace.cwd,
        items=thread.items,
        running=agent.running,
        heading=readers.heading(),
        options=readers.options(),
        meter=readers.meter(),
        commands=readers.commands(),
    )


async def stored_snapshot(store: Store, state: Snapshot) -> Snapshot:
    """Return the view of a session that no process holds, as the next to open it will find it."""
    session = await _read_finished(store, state.session)
    thread = thread_of(session, await _subagents_logs(session, 0, store, []))
    return state._replace(items=thread.items, running=False)


async def _subagents_logs(session: Session, since: int, store: Store, live: list[LiveSession]) -> dict[str, Session]:
    stored: dict[str, Session] = {}
    tried: set[str] = set()
    while True:  # subagents start and end while others are read
        logs = stored | {child.agent.id: child.agent.session for child in live}
        unread = {child for child in _descendants(session, since, logs) if child not in logs} - tried
        if not unread:
            return logs
        tried |= unread
        for child in unread:
            with suppress(DshError):  # a log that is lost costs only its own items
                stored[child] = await _read_finished(store, child)


def _descendants(session: Session, since: int, logs: dict[str, Session]) -> Iterator[str]:
    for seq, started in session.fold(Subagents).started:
        if seq >= since:
            yield started.session
            if started.session in logs:
                yield from _descendants(logs[started.session], started.since, logs)


async def _read_finished(store: Store, session_id: str) -> Session:
    """Read a log, and close in memory what a kill left open."""
    session = await store.read(session_id)
    check(session)
    repair(session)
    return session

"""Copies a session from one store to another."""

from __future__ import annotations

from typing import cast

from dsh_acp.errors import SessionNotFound, StoreError, UsageError
from dsh_acp.kernel import Context
from dsh_acp.profiles.loader import LOADER, load_row
from dsh_acp.seams.store import STORE, Store
from dsh_acp.session.log import Event, Session
from dsh_acp.text.encoding import to_json

PREFIX = "session-persistence-"


async def find_store(ctx: Context, name: str | None) -> Store:
    """Return the store of a row, which may be disabled. With no name, the one in use."""
    loader = ctx[LOADER]
    in_use = ctx.offer(STORE)
    assert in_use
    row = next((row for row in loader.rows if name and row.id in (name, PREFIX + name.lower())), None)
    if name is None or (row and row.id == in_use.fiber.label):
        return cast(Store, in_use.value)
    if row and row.disabled:
        apart = ctx.isolate(STORE)
        fiber = apart.mount(load_row(row, 0).plugin, row.config, label=row.id)
        await ctx.settle()
        if fiber.error:
            raise row.problem(str(fiber.error))
        if found := apart.get(STORE):
            return found
    known = ", ".join(row.id.removeprefix(PREFIX) for row in loader.rows if row.id.startswith(PREFIX))
    raise UsageError(f"There is no store {name!r}. Name one of {known}, or the id of a row that provides a store.")


async def copy_session(session: Session, target: Store) -> str:
    """Add what the target lacks, and say what was done. Nothing there is ever replaced."""
    try:
        if not _lacking(await target.read(session.id), session):  # without the lock, since it may be open there
            return "is there already"
        there, writer = await target.open(session.id)
    except SessionNotFound:
        there = Session(session.header)
        writer = target.create(session.header)
    try:
        await writer.append(_lacking(there, session))
    finally:
        await writer.close()
    return "brought up to date" if there.entries else "copied"


def _lacking(there: Session, session: Session) -> list[Event]:
    shared = min(len(there.entries), len(session.entries))
    if to_json([there.header, there.entries[:shared]]) != to_json([session.header, session.entries[:shared]]):
        raise StoreError(f"Session {session.id} has a different history in each store. Both were left as they are.")
    return session.entries[shared:]

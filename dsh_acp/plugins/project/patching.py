"""Mounts a project's patch for one session and its subagents, and hides the rows that it replaces from them."""

from __future__ import annotations

from pathlib import Path

import anyio

from dsh_acp.agent.commands import COMMANDS
from dsh_acp.agent.models import MODELS
from dsh_acp.agent.prompt import BRIEFINGS, PROMPT
from dsh_acp.agent.rules import RULES
from dsh_acp.agent.tools import TOOLS
from dsh_acp.errors import DshError, UsageError
from dsh_acp.host.sessions import HOST
from dsh_acp.kernel import Context, Fiber, SharedScope
from dsh_acp.profiles.loader import LOADER, Loader, load_row
from dsh_acp.profiles.modules import explain
from dsh_acp.profiles.rows import Row, apply_patch
from dsh_acp.seams.changes import CHANGES
from dsh_acp.seams.documents import DOCUMENTS
from dsh_acp.seams.face import FACES
from dsh_acp.seams.fs import FS
from dsh_acp.seams.store import STORE
from dsh_acp.seams.subprocess import SUBPROCESS

from .settings import SettingsFile

START_TIMEOUT = 30  # seconds
# All sessions of a process have these in common.
COMMON = {
    key.name
    for key in (HOST, STORE, FS, SUBPROCESS, DOCUMENTS, CHANGES, MODELS, TOOLS, PROMPT, BRIEFINGS, COMMANDS, RULES)
}
USERS_ROWS = {"project", "permission", "hooks", "session-sharing", "ssh", "session-persistence-postgres"}


async def mount_patch(ctx: Context, scope: SharedScope, file: SettingsFile) -> list[str]:
    """Return a warning for each row that is left as it is. If one cannot start, undo all, and raise `UsageError`."""
    loader = ctx[LOADER]
    before = {row.id: row for row in loader.rows}
    rows = dict(before)
    apply_patch(rows, file.patch, Path(file.path))
    touched = [row.id for row in rows.values() if row is not before.get(row.id)]
    fixed = [each for each in touched if _is_the_users(ctx, before.get(each, rows[each]), rows[each])]
    replaced = _with_dependents(loader, [each for each in touched if each not in fixed])
    starting = [row for row in rows.values() if row.id in replaced and not row.disabled]
    coming = [load_row(row, list(rows).index(row.id)) for row in starting]
    for _, fiber in (loader.mounted[each] for each in replaced if each in loader.mounted):
        scope.hidden.add(fiber.label)
        scope.services |= _services(fiber)
    own = ctx.within(scope)
    fibers = {
        each.row.id: own.mount(each.plugin, each.row.config, label=each.row.id, rank=each.rank) for each in coming
    }
    try:
        with anyio.move_on_after(START_TIMEOUT):
            await ctx.fiber.tree.changed.until(lambda: not any(fiber.busy for fiber in fibers.values()))
        for row in starting:
            _check(row, fibers[row.id], is_wanted=row.id in touched)
    except UsageError:
        for fiber in fibers.values():
            await fiber.dispose()
        scope.hidden.clear()
        scope.services.clear()
        raise
    return [f"The row {each} is left as it is, since only your own patches can change it." for each in fixed]


def _is_the_users(ctx: Context, old: Row, new: Row) -> bool:
    """Say whether a row holds the user's guards or keys, serves the whole process, or was set by `--patch`."""
    loader = ctx[LOADER]
    if old.id in USERS_ROWS or old.source in loader.profile.patches:
        return True
    if any(row.name.startswith(("dsh_providers.llm", "dsh_acp.faces", "dsh_acp.profiles")) for row in (old, new)):
        return True
    if old.id not in loader.mounted:
        return False
    fiber = loader.mounted[old.id][1]
    return bool(_services(fiber) & COMMON) or FACES.name in fiber.declared


def _with_dependents(loader: Loader, ids: list[str]) -> list[str]:
    """Add the rows that have started with a service of one of these."""
    for each in ids:
        provided = loader.mounted[each][1].provided if each in loader.mounted else []
        users = (name for name, (_, fiber) in loader.mounted.items() if any(it in provided for it in fiber.injected))
        ids += [name for name in users if name not in ids]
    return ids


def _services(fiber: Fiber) -> set[str]:
    return {name for (name, _), provision in fiber.tree.services.items() if provision.fiber is fiber}


def _check(row: Row, fiber: Fiber, *, is_wanted: bool) -> None:
    if error := fiber.error:
        raise row.problem(str(error) if isinstance(error, DshError) else explain(error, row.name))
    if fiber.busy:
        raise row.problem(f"it did not start within {START_TIMEOUT} seconds.")
    if common := _services(fiber) & COMMON:
        raise row.problem(f"a project cannot replace the service {min(common)}.")
    if is_wanted and fiber.missing:
        raise row.problem(f"it needs the service {fiber.missing[0].name}, which no row provides.")

"""Says where and how a session works, and checks that before anything is opened or closed."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import anyio

from dsh_acp.agent.agent import Agent
from dsh_acp.agent.models import Models
from dsh_acp.agent.modes import find_mode
from dsh_acp.agent.tools import Call
from dsh_acp.errors import UsageError
from dsh_acp.seams.documents import Workspace
from dsh_acp.seams.fs import Fs
from dsh_acp.seams.store import Writer
from dsh_acp.session.folds import Settings
from dsh_acp.session.log import Session
from dsh_acp.text.encoding import Json


class Setup(NamedTuple):
    """Describes a session that is to be opened. A session that is open already takes only `mode` and `model`."""

    cwd: str
    directories: Sequence[str] = ()  # more folders that count as the workspace
    default_mode: str = "ask"  # unless the log, `mode` or `$DSH_PERMISSION_MODE` has one
    mode: str | None = None
    model: str | None = None
    needs_key: bool = False  # refuse to open if the model has no key
    exclusive: bool = False  # refuse to join another process, where `prepare` would not be called
    mcp_servers: Sequence[Json] = ()  # as ACP describes them; they may hold secrets, and are not logged
    started_by: Call | None = None  # for a subagent
    writer: Writer | None = None  # takes the log of a new session in place of the store
    prepare: Callable[[Agent], object] = lambda agent: None  # called before any plugin hears of the agent
    worktree: str | None = None  # the name of a checkout of its own. A stored session goes on in the one that it had


async def find_workspace(fs: Fs, setup: Setup) -> Workspace:
    roots = [setup.cwd, *setup.directories]
    for root in roots:
        found = await fs.stat(root) if posixpath.isabs(root) and "\0" not in root else None
        if found is None or found.kind != "directory":
            there = "" if fs.local else " on the remote host. Map it to one there, with `folders` in the row ssh"
            raise UsageError(f"{root!r} is not the absolute path of a folder that exists{there}.")
    real_roots = tuple([await fs.resolve(root) for root in roots])
    if not fs.local:  # commands there do not know the editor's spelling
        return Workspace(real_roots, real_roots, local=False)
    return Workspace(tuple(map(posixpath.normpath, roots)), real_roots)


async def enter_worktree(fs: Fs, home: Path | None, setup: Setup, name: str) -> Workspace:
    """Return the workspace in the worktree of this name, which is made if it is new."""
    from dsh_acp.workspace.worktrees import Worktree

    if not fs.local or home is None:
        raise UsageError("A worktree needs the files to be on this machine.")
    cwd = await anyio.to_thread.run_sync(lambda: Worktree(home, setup.cwd, name).enter())
    return await find_workspace(fs, setup._replace(cwd=cwd))


def find_settings(models: Models, session: Session, setup: Setup) -> Json:
    logged = session.fold(Settings).values
    mode = setup.mode or logged.get("mode") or os.environ.get("DSH_PERMISSION_MODE") or setup.default_mode
    model = models.complete(setup.model) if setup.model else logged.get("model", "")
    if not setup.model and not models.find(model.partition("/")[0]):  # it is new, or its provider is gone
        model = models.default()
    models.resolve(model)
    settings = {"mode": find_mode(mode).id, "model": model}
    if setup.needs_key:
        models.require_key(model)
    return settings

"""Confines commands on this machine, with the first backend that works here."""

from __future__ import annotations

import errno
import logging
import os
import sys
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import anyio

from dsh_acp.errors import UsageError
from dsh_acp.home import HOME
from dsh_acp.kernel import Config, Context, plugin
from dsh_acp.seams.fs import FS
from dsh_acp.seams.sandbox import SANDBOX, Confined, Confinement, Watch
from dsh_acp.seams.subprocess import SUBPROCESS

if TYPE_CHECKING:
    from .folders import Folders
    from .git_guard import GitGuard

PROBE_DEADLINE = 10  # seconds
log = logging.getLogger("dsh")


class SandboxConfig(Config):
    """Picks the backend, and opens more paths to commands."""

    backend: Literal["auto", "bubblewrap", "landlock", "seatbelt"] = "auto"
    network: bool = True
    writable: list[str] = field(default_factory=list)  # more paths, absolute or from `~`
    readable: list[str] = field(default_factory=list)  # paths that are otherwise hidden


class SharedWatch:
    """Guards a workspace's repositories for as long as any confined command runs in it."""

    def __init__(self, guard: GitGuard) -> None:
        self._guard = guard
        self._lock = anyio.Lock()
        self._running = 0

    async def begin(self) -> None:
        async with self._lock:
            if not self._running:
                await anyio.to_thread.run_sync(self._guard.trust)
            self._running += 1

    async def sweep(self) -> list[str]:
        async with self._lock:
            return await anyio.to_thread.run_sync(self._guard.sweep)

    def end(self) -> None:
        self._running -= 1


class LocalSandbox:
    """Confines commands, and watches what they leave in git's folders."""

    def __init__(self, ctx: Context, config: SandboxConfig) -> None:
        self._ctx = ctx
        self._config = config
        self._home = ctx[HOME].resolve()
        # Links are followed once, so that no command can redirect a path.
        self._extra = [_real_path("writable", path) for path in config.writable]
        self._readable = [_real_path("readable", path) for path in config.readable]
        self._watches: dict[tuple[str, ...], SharedWatch] = {}
        self._working: dict[str, bool] = {}

    @cached_property
    def _folders(self) -> Folders:
        from .folders import Folders

        folders = Folders(self._home)
        self._ctx.effect("temporary folders", lambda: anyio.to_thread.run_sync(folders.remove_temporary))
        return folders

    async def backend(self) -> str | None:
        if not self._ctx[FS].local:
            return None
        native = ["seatbelt"] if sys.platform == "darwin" else ["bubblewrap", "landlock"]
        for name in native if self._config.backend == "auto" else [self._config.backend]:
            if name not in self._working:
                self._working[name] = await self._probe(name)
            if self._working[name]:
                return name
        return None

    async def confine(self, argv: Sequence[str], confinement: Confinement) -> Confined:
        from .backends import BACKENDS
        from .plan import make_plan

        if (name := await self.backend()) is None:
            raise OSError(errno.ENOTSUP, "No sandbox works here")
        own, env = self._folders.prepare(confinement.read_only)
        plan = make_plan(confinement, self._home, own, self._extra, self._config.network, self._readable)
        return Confined([*BACKENDS[name](plan), *argv], env, self._config.network)

    async def watch(self, confinement: Confinement) -> Watch:
        from .git_guard import GitGuard

        roots = confinement.roots
        watch = self._watches.setdefault(roots, SharedWatch(GitGuard(roots, self._home / "quarantine")))
        await watch.begin()
        return watch

    async def _probe(self, name: str) -> bool:
        """Being installed is not enough: containers and AppArmor often stop bubblewrap."""
        from .backends import BACKENDS
        from .plan import Plan

        argv = [*BACKENDS[name](Plan([], [], [], [], [], self._config.network)), "/bin/sh", "-c", ":"]
        if not await self._ctx[SUBPROCESS].which(argv[0]):
            return False
        with anyio.move_on_after(PROBE_DEADLINE):
            async with aclosing(await self._ctx[SUBPROCESS].spawn(argv, cwd="/")) as process:
                if await process.wait() == 0:
                    return True
                log.info("The sandbox %s does not work: %s", name, (await process.read()).decode(errors="replace"))
        return False


def _real_path(key: str, path: str) -> Path:
    expanded = os.path.expandvars(os.path.expanduser(path))
    if not os.path.isabs(expanded) or "\0" in expanded:
        raise UsageError(f"{key}: {path!r} must be an absolute path, or start with ~/.")
    return Path(os.path.realpath(expanded))


@plugin(inject=[HOME], uses=[FS, SUBPROCESS], config=SandboxConfig)
def apply(ctx: Context, config: SandboxConfig) -> None:
    ctx.provide(SANDBOX, LocalSandbox(ctx, config))

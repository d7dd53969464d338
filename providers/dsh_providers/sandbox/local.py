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
from dsh_acp.seams.sandbox import SANDBOX, Confined, Confinement
from dsh_acp.seams.subprocess import SUBPROCESS

if TYPE_CHECKING:
    from .folders import Folders

PROBE_DEADLINE = 10  # seconds
log = logging.getLogger("dsh")


class SandboxConfig(Config):
    backend: Literal["auto", "bubblewrap", "landlock", "seatbelt"] = "auto"
    network: bool = True
    writable: list[str] = field(default_factory=list)  # more paths, absolute or from `~`


class LocalSandbox:
    def __init__(self, ctx: Context, config: SandboxConfig) -> None:
        self._ctx, self._config, self._home = ctx, config, ctx[HOME].resolve()
        self._extra = list(map(_real_path, config.writable))  # once, so that no command can redirect one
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
        plan = make_plan(confinement, self._home, own, self._extra, self._config.network)
        return Confined([*BACKENDS[name](plan), *argv], env, self._config.network)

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


def _real_path(path: str) -> Path:
    expanded = os.path.expandvars(os.path.expanduser(path))
    if not os.path.isabs(expanded) or "\0" in expanded:
        raise UsageError(f"writable: {path!r} must be an absolute path, or start with ~/.")
    return Path(os.path.realpath(expanded))


@plugin(inject=[HOME], uses=[FS, SUBPROCESS], config=SandboxConfig)
def apply(ctx: Context, config: SandboxConfig) -> None:
    ctx.provide(SANDBOX, LocalSandbox(ctx, config))

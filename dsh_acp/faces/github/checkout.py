"""Lays a pull request out in a scratch folder. The user's clone only gains its objects."""

from __future__ import annotations

import os
from contextlib import aclosing
from pathlib import Path
from typing import NamedTuple

import anyio

from dsh_acp.errors import DshError, UsageError
from dsh_acp.seams.subprocess import Subprocess

from .pulls import Pull

DEADLINE = 600  # seconds for one git command


class Checkout(NamedTuple):
    head: Path
    base: Path
    diff: Path  # alone in its folder


class Clone:
    def __init__(self, world: Subprocess, path: str) -> None:
        self._world = world
        self._path = path

    async def origin(self) -> str:
        """Return the URL of the remote `origin`. Raises `UsageError` if the clone cannot serve."""
        try:
            if await self._git("rev-parse", "--is-shallow-repository") == "true":
                raise DshError("It is shallow. Run `git fetch --unshallow` there.")
            return await self._git("config", "--get", "remote.origin.url")
        except (DshError, OSError) as error:
            raise UsageError(f"{self._path} must be a full git clone with a remote named origin. {error}") from None

    async def check_out(self, pull: Pull, scratch: Path) -> Checkout:
        head = pull.head.sha
        base = pull.base.sha
        checkout = Checkout(scratch / "head", scratch / "base", scratch / "change/pull.diff")
        await self._git(
            "fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "origin", head, base
        )
        objects = await self._git("rev-parse", "--path-format=absolute", "--git-path", "objects")
        # A bare repository with no config: the pull request's .gitattributes can run no filter, and hide no change.
        env = {"GIT_DIR": str(scratch / "git"), "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        await self._git("init", "--quiet", "--bare", "--template=", **env)
        (scratch / "git/objects/info/alternates").write_text(objects, "utf-8")
        for folder in (checkout.head, checkout.base, checkout.diff.parent):
            folder.mkdir()
        await self._git("diff", "--find-renames", f"--output={checkout.diff}", f"{base}...{head}", **env)
        for sha, folder, links in ((head, checkout.head, "false"), (base, checkout.base, "true")):
            own = {**env, "GIT_INDEX_FILE": f"{folder}.index", "GIT_WORK_TREE": str(folder)}
            await self._git("-c", f"core.symlinks={links}", "read-tree", "--reset", "-u", sha, **own)
        return checkout

    async def _git(self, *arguments: str, **env: str) -> str:
        output = b""
        process = await self._world.spawn(["git", *arguments], cwd=self._path, env={"GIT_TERMINAL_PROMPT": "0", **env})
        async with aclosing(process):
            with anyio.move_on_after(DEADLINE):
                while chunk := await process.read():
                    output += chunk
                if await process.wait() == 0:
                    return output.decode(errors="replace").strip()
        raise DshError(f"git {arguments[0]} failed. {output.decode(errors='replace').strip()}".strip())

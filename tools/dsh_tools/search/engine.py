"""Runs a search in the execution world: with ripgrep where it is on PATH, else with the fallback."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Callable
from contextlib import aclosing
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from dsh_acp.errors import ToolError
from dsh_acp.kernel import Context
from dsh_acp.seams.fs import FS
from dsh_acp.seams.subprocess import SUBPROCESS
from dsh_acp.text.encoding import Json

from . import fallback

COLUMNS = 2_000  # of a line, as it leaves the child
# Only the ignore files that git keeps in a project count, so that both engines agree on every machine.
RIPGREP = "--no-config --no-messages --no-ignore-messages --null --hidden --no-ignore-dot --no-ignore-global --no-mmap"


class Match(NamedTuple):
    path: str
    number: int
    line: str


class Engine:
    """Searches under one real folder. Paths start there."""

    def __init__(self, ctx: Context, folder: str) -> None:
        self._ctx, self._folder = ctx, folder

    async def files(self, glob: str, pattern: str | None, limit: int) -> tuple[list[str], int]:
        """The first files by name that match the glob and hold the pattern, and how many do."""
        try:
            wanted = fallback.Glob(glob)
        except ValueError as error:
            raise ToolError("SEARCH_BAD_PATTERN", f"The glob cannot be used: {error}. Simplify it.") from None
        found: list[str] = []
        total, rest = 0, b""

        def collect(data: bytes) -> None:
            nonlocal total, rest
            *names, rest = (rest + data).split(b"\0")
            paths = list(filter(wanted.matches, (os.fsdecode(name).removeprefix("./") for name in names)))
            total += len(paths)
            found[:] = sorted(found + paths)[:limit]

        in_repository = await self._in_repository()
        options = ["--files"] if pattern is None else ["--files-with-matches", *_regexp(pattern)]
        options += ["--glob=!.git", *([] if in_repository else ["--no-require-git"]), "--", "."]
        await self._run(options, {"glob": glob, "pattern": pattern, "inRepository": in_repository}, collect)
        return found, total

    async def lines(self, files: list[str], pattern: str, count: int) -> list[Match]:
        """The first `count` matches in each file, sorted."""
        output, paths = bytearray(), [f"./{file}" for file in files]
        options = ["--line-number", "--with-filename", f"--max-count={count}", f"--max-columns={COLUMNS}"]
        options += ["--max-columns-preview", *_regexp(pattern), "--", *paths]
        await self._run(
            options, {"files": paths, "pattern": pattern, "count": count, "columns": COLUMNS}, output.extend
        )
        records = re.findall(rb"(?m)^\./((?:[^\0\n]|\n(?!\./))*)\0(\d+):(.*)\n", output)
        return sorted(
            Match(os.fsdecode(path), int(number), line.decode(errors="replace").removesuffix("\r"))
            for path, number, line in records
        )

    async def _in_repository(self) -> bool:
        for folder in (PurePosixPath(self._folder), *PurePosixPath(self._folder).parents):
            if await self._ctx[FS].stat(str(folder / ".git")):
                return True
        return False

    async def _run(self, options: list[str], request: Json, collect: Callable[[bytes], None]) -> None:
        subprocess = self._ctx[SUBPROCESS]
        if ripgrep := await subprocess.which("rg"):
            argv = [ripgrep, *RIPGREP.split(), *options]
        elif python := sys.executable if self._ctx[FS].local else await subprocess.which("python3"):
            argv = [python, "-I", "-S", "-W", "ignore", "-c", Path(fallback.__file__).read_text(), json.dumps(request)]
        else:
            raise ToolError("SEARCH_UNAVAILABLE", "Neither rg nor python3 is installed there. Search with bash.")
        async with aclosing(await subprocess.spawn(argv, cwd=self._folder, wiring="pipes")) as process:
            while data := await process.read():
                collect(data)
            status, complaint = await process.wait(), (await process.read_errors()).decode(errors="replace").strip()
        if status == 2 and complaint:  # without one, it only met a file that it could not read
            raise ToolError("SEARCH_BAD_PATTERN", f"Mend the regular expression, or escape it: {complaint[:1000]}")
        if status > 2 or (status and complaint):
            raise ToolError("SEARCH_FAILED", f"The search ended with status {status}. Use bash. {complaint[-300:]}")


def _regexp(pattern: str) -> list[str]:
    return ["--crlf", "--engine=auto", f"--regexp={pattern}"]

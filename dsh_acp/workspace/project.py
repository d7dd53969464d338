"""The Markdown that a project or a user writes for the model: where it is, and how it is read."""

from __future__ import annotations

import codecs
import io
import os
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from dsh_acp.agent.agent import Agent
from dsh_acp.errors import Unreachable
from dsh_acp.seams.documents import is_under
from dsh_acp.seams.fs import Fs, Stat
from dsh_acp.session.events import FileChanged, TurnStarted
from dsh_acp.session.log import Event

from .secret_files import has_secret_name


class Unusable(Exception):
    """Why a file is skipped, as the rest of a sentence that starts with its path."""


class Revision:
    """Moves on when these files are worth another look: at each turn, and when the agent changes Markdown."""

    def __init__(self) -> None:
        self.seq = 0

    def apply(self, event: Event) -> None:
        match event.payload:
            case TurnStarted():
                self.seq = event.seq
            case FileChanged(path=path) if path.lower().endswith(".md"):
                self.seq = event.seq


class _ThisMachine:
    """Reads the home, which is here even when the project is not."""

    async def resolve(self, path: str) -> str:
        return os.path.realpath(path)

    async def stat(self, path: str) -> Stat | None:
        found = os.stat(path)
        return Stat("file" if os.path.isfile(path) else "other", found.st_size, found.st_mtime)

    async def read(self, path: str, offset: int, size: int) -> bytes:
        with open(path, "rb") as file:
            return file.read(size)

    async def list(self, path: str) -> list[str]:
        return sorted(f"{each.name}/" if os.path.isdir(each) else each.name for each in Path(path).iterdir())


@contextmanager
def if_readable() -> Iterator[None]:
    try:
        yield
    except Unreachable:  # the files are still there, so the model must not go on without them
        raise
    except OSError:
        pass


@contextmanager
def _as_unusable() -> Iterator[None]:
    try:
        yield
    except Unreachable:
        raise
    except OSError as error:
        raise Unusable(f"cannot be read: {error.strerror or error}") from None


class Shelf(NamedTuple):
    """Reads the user's own files, or those of a project, which must not lead out of `fence`."""

    fs: Fs | _ThisMachine = _ThisMachine()
    fence: str | None = None

    async def names(self, folder: str) -> list[str]:
        with if_readable():
            return await self.fs.list(folder)
        return []

    async def stat(self, path: str) -> Stat | None:
        with if_readable():
            return await self.fs.stat(path)
        return None

    async def resolve(self, path: str) -> str:
        with _as_unusable():
            real = await self.fs.resolve(path)
        if self.fence is None:
            return real
        if not is_under(real, self.fence):
            raise Unusable("links out of the project")
        if has_secret_name(real) or ".git" in posixpath.relpath(real, self.fence).lower().split("/"):
            raise Unusable("links to a file that may hold secrets")
        return real

    async def text(self, path: str, max_bytes: int) -> str:
        """The start of a file, with LF for any line end."""
        decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder("utf-8-sig")(), translate=True)
        real = await self.resolve(path)
        if (found := await self.stat(real)) is None or found.kind != "file":
            raise Unusable("is not a file, or is a broken link")
        with _as_unusable():
            data = await self.fs.read(real, 0, max_bytes)
        try:
            if "\0" not in (text := decoder.decode(data, final=len(data) < max_bytes)):
                return text
        except UnicodeDecodeError:
            raise Unusable("is not UTF-8 text; save it as UTF-8") from None
        raise Unusable("holds NUL characters, as UTF-16 does; save it as UTF-8, without them")


class Project(NamedTuple):
    """Locates the project that a session works in."""

    root: str  # the real path of the nearest folder with `.git`, else of `cwd`
    source: str  # where its files are read: the root, or what stands in for it


async def find_project(fs: Fs, agent: Agent) -> Project:
    cwd = PurePosixPath(agent.workspace.real_roots[0])
    root = str(cwd)
    for folder in (cwd, *cwd.parents):
        if await Shelf(fs).stat(str(folder / ".git")):
            root = str(folder)
            break
    stand_in = agent.root.settings.get("projectRoot")  # a reviewer takes no orders from the change under review
    return Project(root, await fs.resolve(stand_in) if stand_in else root)


def in_any_case(wanted: str, names: list[str]) -> str | None:
    return wanted if wanted in names else next((name for name in names if name.lower() == wanted.lower()), None)

"""The skills that an agent and its subagents have."""

from __future__ import annotations

import os
import posixpath
from collections.abc import AsyncIterator
from typing import NamedTuple

import anyio

from dsh_acp.agent.agent import Agent
from dsh_acp.home import HOME
from dsh_acp.kernel import Context
from dsh_acp.seams.documents import is_under
from dsh_acp.seams.fs import FS, Stat
from dsh_acp.workspace.project import Project, Shelf, Unusable, find_project, in_any_case
from dsh_acp.workspace.secret_files import has_secret_name

from .parsing import Skill, parse_skill

SHARED = (".agents", ".claude")  # the folders that other agents read too
MAX_SKILLS = 500
LARGEST_FILE = 2**18  # bytes


class Entry(NamedTuple):
    stat: Stat | None
    skill: Skill | None = None
    place: str | None = None  # the real path of its folder, or of its one file, if `read` can reach that


class Catalogue:
    def __init__(self, ctx: Context, agent: Agent) -> None:
        self._ctx, self._agent = ctx, agent
        self._project: Project | None = None
        self._entries: dict[str, Entry] = {}
        self._scanning = anyio.Lock(fast_acquire=True)
        self.skills: dict[str, Skill] = {}

    async def scan(self) -> None:
        """Only files that have changed are read again, so each fault is reported once."""
        async with self._scanning:
            entries: dict[str, Entry] = {}
            async for shelf, path, name in self._files():
                if len(entries) == MAX_SKILLS:
                    if path not in self._entries:
                        self._agent.notify(f"Skills from {path} on are skipped: the limit is {MAX_SKILLS}.", "warning")
                    entries[path] = Entry(Stat("other", 0, 0))
                    break
                known, stat = self._entries.get(path), await shelf.stat(path)
                entries[path] = known if known and known.stat == stat else await self._load(shelf, path, name, stat)
            firsts = {entry.skill.name: entry.skill for entry in reversed(entries.values()) if entry.skill}
            self._entries, self.skills = entries, dict(sorted(firsts.items()))

    def holds(self, real: str) -> bool:
        """Whether a file belongs to a skill. Inside the workspace, and for secrets, the ordinary rules hold."""
        if self._agent.workspace.contains(real) or has_secret_name(real):
            return False
        return any(entry.place and is_under(real, entry.place) for entry in self._entries.values())

    async def _files(self) -> AsyncIterator[tuple[Shelf, str, str]]:
        fs = self._ctx[FS]
        project = self._project = self._project or await find_project(self._ctx[FS], self._agent)
        own = [str(self._ctx[HOME] / "skills"), *(os.path.expanduser(f"~/{each}/skills") for each in SHARED)]
        shelves = {f"{project.source}/{each}/skills": Shelf(fs, project.source) for each in (".dsh", *SHARED)}
        for folder, shelf in (shelves | dict.fromkeys(own, Shelf())).items():
            for name in await shelf.names(folder):
                if name.startswith("."):
                    continue
                if name.endswith("/") and (file := in_any_case("SKILL.md", await shelf.names(f"{folder}/{name}"))):
                    yield shelf, f"{folder}/{name}{file}", name[:-1]
                elif name.lower().endswith(".md") and name.lower() != "readme.md":
                    yield shelf, f"{folder}/{name}", name[:-3]

    async def _load(self, shelf: Shelf, path: str, name: str, stat: Stat | None) -> Entry:
        try:
            text = await shelf.text(path, LARGEST_FILE + 1)
            if stat and stat.size > LARGEST_FILE:
                raise Unusable(f"is larger than {LARGEST_FILE >> 10} KiB; move details to files beside it")
            skill = parse_skill(text, path, name.lower())
            folder, file = posixpath.split(path)
            place = await shelf.resolve(path if file[:-3] == name else folder)
        except (Unusable, ValueError) as error:  # an integer of 5,000 digits, say, has no text
            why = error if isinstance(error, Unusable) else "holds a value that cannot be read"
            self._agent.notify(f"The skill {path} is skipped: it {why}.", "warning")
            return Entry(stat)
        return Entry(stat, skill, place if shelf.fence or self._ctx[FS].local else None)

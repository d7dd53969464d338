"""`AGENTS.md`: from the home, from the project's root down to `cwd`, and from each folder that is touched."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from dsh_acp.agent.agent import Agent
from dsh_acp.agent.events import OPENED, PRE_STEP, Step
from dsh_acp.agent.inbox import Input
from dsh_acp.agent.prompt import BRIEFINGS, Briefing
from dsh_acp.home import HOME
from dsh_acp.kernel import Context, Next, plugin
from dsh_acp.seams.documents import is_under
from dsh_acp.seams.fs import FS
from dsh_acp.session.content import Block, files_of
from dsh_acp.session.events import CallAnnounced, UserMessage
from dsh_acp.session.history import History
from dsh_acp.session.log import Event
from dsh_acp.workspace.project import Project, Revision, Shelf, Unusable, find_project, if_readable, in_any_case

NAMES = ("AGENTS.md", "CLAUDE.md")
BUDGET = 64 * 2**10  # bytes, for all files together
TOPIC = "instructions of "
EVERYWHERE = "the user"


class Touched:
    """Lists the paths that calls and attachments have named."""

    def __init__(self) -> None:
        self.paths: list[str] = []

    def apply(self, event: Event) -> None:
        match event.payload:
            case CallAnnounced(paths=paths):
                self.paths += paths
            case UserMessage(content=content):
                self.paths += _attached(content)


class Folder(NamedTuple):
    """Names a folder that may hold instructions."""

    path: str  # of what its instructions are about
    source: str  # where they are read
    fence: str | None


class File(NamedTuple):
    """Holds one file of instructions."""

    path: str
    data: bytes


class Instructions:
    """Briefs one agent. Each file is a briefing of its own, so a new one repeats no other."""

    def __init__(self, ctx: Context, agent: Agent) -> None:
        self._ctx = ctx
        self._agent = agent
        self._project: Project | None = None
        self._folders: dict[Folder, None] = {}
        self._at_start = self._revision = self._touched = 0
        self._located: set[str] = set()
        self._files: dict[Folder, File | None] = {}
        self._texts: dict[str, str] = {}
        self._warned: set[str] = set()

    async def before_step(self, step: Step, next: Next[Step, list[Input] | None]) -> list[Input] | None:
        session = self._agent.session
        attached = [path for each in step.inputs for path in _attached(each.content)]
        newly_touched = session.fold(Touched).paths[self._touched :]
        await self._locate([*newly_touched, *attached])
        self._touched += len(newly_touched)
        if self._revision != (revision := session.fold(Revision).seq):
            self._files = {}
            self._revision = revision
        if len(self._files) < len(self._folders):
            self._files |= {folder: await self._read(folder) for folder in self._folders if folder not in self._files}
            self._brief()
        return await next(step)

    async def _locate(self, paths: list[str]) -> None:
        if self._project is None:
            self._project = await find_project(self._ctx[FS], self._agent)
            self._folders[Folder(EVERYWHERE, str(self._ctx[HOME]), None)] = None
            self._add_down_to(self._project, self._agent.workspace.real_roots[0])
            self._at_start = len(self._folders)
        fs = self._ctx[FS]
        for path in paths:
            if path not in self._located:
                with if_readable():
                    real = await fs.resolve(path)
                    is_folder = (found := await fs.stat(real)) and found.kind == "directory"
                    self._add_down_to(self._project, real if is_folder else posixpath.dirname(real))
                self._located.add(path)

    def _add_down_to(self, project: Project, folder: str) -> None:
        others = self._agent.workspace.real_roots[1:] if project.source == project.root else ()
        for root, source in (project, *(Project(other, other) for other in others)):
            if is_under(folder, root):
                inner = PurePosixPath(folder).relative_to(root)
                for each in (*reversed(inner.parents), inner):
                    self._folders[Folder(str(root / each), str(source / each), source)] = None
                return

    async def _read(self, folder: Folder) -> File | None:
        shelf = Shelf(self._ctx[FS], folder.fence) if folder.fence else Shelf()
        names = await shelf.names(folder.source)
        for name in filter(None, (in_any_case(wanted, names) for wanted in NAMES)):
            path = posixpath.join(folder.source, name)
            try:
                if text := (await shelf.text(path, 3 * BUDGET)).strip():
                    return File(path, text.encode())
            except Unusable as why:
                self._warn(f"The instructions in {path} are not used: it {why}.")
        return None

    def _brief(self) -> None:
        files = {folder: file for folder, file in self._files.items() if file}
        first = sorted(filter(files.get, list(self._folders)[: self._at_start]), key=lambda each: len(files[each].data))
        room = BUDGET
        shares: dict[Folder, int] = {}
        # Those of the start share the room, so that one huge file crowds out no other. Later ones get what is left.
        for index, folder in enumerate(dict.fromkeys([*first, *files])):
            shares[folder] = min(len(files[folder].data), room // max(len(first) - index, 1))
            room -= shares[folder]
        texts = {self._topic(folder): self._text(folder, file, shares[folder]) for folder, file in files.items()}
        told = (topic for topic in self._agent.session.fold(History).topics if topic.startswith(TOPIC))
        self._texts = texts | {topic: f"The {topic} no longer apply." for topic in told if topic not in texts}
        for topic in self._texts:
            if not self._ctx[BRIEFINGS].find(topic):
                self._ctx[BRIEFINGS].register(self._briefing(topic))

    def _briefing(self, topic: str) -> Briefing:
        async def write(agent: Agent) -> str | None:
            return self._texts.get(topic)

        return Briefing(topic, write)

    def _topic(self, folder: Folder) -> str:
        cwd = self._agent.workspace.real_roots[0]
        return TOPIC + (f"{posixpath.relpath(folder.path, cwd)}/" if folder.fence else folder.path)

    def _text(self, folder: Folder, file: File, share: int) -> str:
        text = file.data[:share].decode(errors="ignore")
        if share < len(file.data):
            text += f"\n[The rest is left out: instructions are limited to {BUDGET >> 10} KiB. Read it if you need it.]"
            self._warn(f"{file.path} is cut short, because instructions are limited to {BUDGET >> 10} KiB in all.")
        reach = "for that folder and below; a deeper file comes first" if folder.fence else "in every project"
        return f'<instructions file="{file.path}" follow="{reach}">\n{text}\n</instructions>'

    def _warn(self, text: str) -> None:
        if text not in self._warned and self._agent.parent is None:
            self._warned.add(text)
            self._agent.notify(text, "warning")


def _attached(content: Sequence[Block]) -> Iterable[str]:
    return (block["path"] for block in files_of(content) if "path" in block)


@plugin(inject=[BRIEFINGS, HOME], uses=[FS])
def apply(ctx: Context) -> None:
    async def attach(agent: Agent) -> None:
        own = ctx.within(agent.scope)
        own.on(PRE_STEP, Instructions(own, agent).before_step)

    ctx.on(OPENED, attach)

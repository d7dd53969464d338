"""The agents of this process. It is all that a face needs."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Callable, Sequence
from typing import NamedTuple

from dsh_acp.agent.agent import LOOP, Agent
from dsh_acp.agent.events import OPENED
from dsh_acp.agent.models import MODELS, Models
from dsh_acp.agent.modes import find_mode
from dsh_acp.agent.prompt import PROMPT
from dsh_acp.agent.tools import TOOLS
from dsh_acp.errors import SessionNotFound, UsageError
from dsh_acp.kernel import Context, Key, plugin
from dsh_acp.seams.approval import Nobody, User
from dsh_acp.seams.documents import Buffers, Workspace
from dsh_acp.seams.fs import FS
from dsh_acp.seams.store import STORE, Store, Writer
from dsh_acp.session.folds import Settings
from dsh_acp.session.log import Session, is_session_id, new_header
from dsh_acp.session.structure import check, repair
from dsh_acp.text.encoding import Json


class Setup(NamedTuple):
    """Where an agent works, and for whom."""

    cwd: str
    directories: Sequence[str] = ()  # more folders that count as the workspace
    user: User = Nobody()
    buffers: Buffers | None = None
    default_mode: str = "ask"  # unless the log, `mode` or `$DSH_PERMISSION_MODE` has one
    mode: str | None = None
    model: str | None = None
    parent: Agent | None = None
    mcp_servers: Sequence[Json] = ()  # as ACP describes them; they may hold secrets, and are not logged
    writer: Writer | None = None  # takes the log of a new session in place of the store
    watch: Callable[[Agent], object] = lambda agent: None  # called before any plugin hears of the agent


class Agents:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self.live: dict[str, Agent] = {}

    @property
    def store(self) -> Store:
        return self._ctx[STORE]

    @property
    def models(self) -> Models:
        return self._ctx[MODELS]

    async def create(self, setup: Setup, *, session_id: str | None = None, past: Session | None = None) -> Agent:
        """A new session, which starts with a copy of `past` if that is given."""
        if session_id is not None and not is_session_id(session_id):
            raise UsageError(f"{session_id!r} cannot name a session. Use up to 128 letters, digits, '.', '_' and '-'.")
        links = {"parent": setup.parent and setup.parent.id, "forkedFrom": past and past.id}
        header = new_header(setup.cwd, session_id, **{key: value for key, value in links.items() if value})
        session = Session(header, past.events if past else ())
        return await self._start(session, setup.writer or self.store.create(header), 0, setup)

    async def open(self, session_id: str, setup: Setup) -> Agent:
        """Go on with a stored session. If it is open here already, that agent is closed first."""
        await self.close(session_id)
        session, writer = await self.store.open(session_id)
        return await self._start(session, writer, len(session.events), setup)

    async def open_or_create(self, session_id: str, setup: Setup) -> Agent:
        try:
            return await self.open(session_id, setup)
        except SessionNotFound:
            return await self.create(setup, session_id=session_id)

    async def read(self, session_id: str) -> Session:
        return self.live[session_id].session if session_id in self.live else await self.store.read(session_id)

    async def close(self, session_id: str) -> None:
        if agent := self.live.get(session_id):
            try:
                await agent.close()
            finally:
                self.live.pop(session_id, None)

    async def delete(self, session_id: str) -> None:
        """Delete a session, with those of its subagents."""
        await self.close(session_id)
        doomed, stored = [session_id], await self.store.list()
        for each in doomed:
            await self.store.delete(each)
            doomed += [summary.id for summary in stored if summary.parent == each]

    async def close_all(self) -> None:
        for agent in self.live.values():
            agent.cancel()
        while self.live:
            await self.close(next(iter(self.live)))

    async def _start(self, session: Session, writer: Writer, stored: int, setup: Setup) -> Agent:
        try:
            check(session)
            workspace, settings = await self._workspace(setup), self._settings(session, setup)
        except BaseException:
            await writer.close()
            raise
        repair(session)
        agent = Agent(self._ctx, session, writer, workspace, setup.user, setup.parent)
        agent.stored, agent.mcp_servers = stored, setup.mcp_servers
        agent.configure(**settings, cwd=workspace.cwd, directories=list(workspace.roots[1:]))
        self.live[agent.id] = agent
        try:
            setup.watch(agent)
            await agent.ctx.parallel(OPENED, agent)
        except BaseException:
            await self.close(agent.id)
            raise
        return agent

    def _settings(self, session: Session, setup: Setup) -> Json:
        logged = session.fold(Settings).values
        mode = setup.mode or logged.get("mode") or os.environ.get("DSH_PERMISSION_MODE") or setup.default_mode
        model = self.models.complete(setup.model) if setup.model else logged.get("model", "")
        if not setup.model and not self.models.find(model.partition("/")[0]):  # new, or its provider is gone
            model = self.models.default()
        self.models.resolve(model)
        return {"mode": find_mode(mode).id, "model": model}

    async def _workspace(self, setup: Setup) -> Workspace:
        fs, roots = self._ctx[FS], [setup.cwd, *setup.directories]
        for root in roots:
            found = await fs.stat(root) if posixpath.isabs(root) and "\0" not in root else None
            if found is None or found.kind != "directory":
                there = "" if fs.local else " on the remote host. Map it to one there, with `folders` in the row ssh"
                raise UsageError(f"{root!r} is not the absolute path of a folder that exists{there}.")
        real_roots = tuple([await fs.resolve(root) for root in roots])
        if not fs.local:  # commands there know neither the editor's spelling nor its buffers
            return Workspace(real_roots, real_roots)
        return Workspace(tuple(map(posixpath.normpath, roots)), real_roots, setup.buffers)


AGENTS = Key[Agents]("agents", "Creates, opens and closes agents.")


@plugin(inject=[STORE, FS], uses=[LOOP, TOOLS, PROMPT, MODELS])
def apply(ctx: Context) -> None:
    agents = Agents(ctx)
    ctx.effect("open agents", agents.close_all)
    ctx.provide(AGENTS, agents)

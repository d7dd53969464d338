"""`/undo`, `/redo`, `/rewind` and `/diff`. They cover edits and commands, and never touch the user's repository."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dsh_acp.agent import order
from dsh_acp.agent.agent import Agent
from dsh_acp.agent.commands import COMMANDS, Command
from dsh_acp.agent.events import EXECUTE
from dsh_acp.home import HOME
from dsh_acp.kernel import Context, plugin
from dsh_acp.seams.approval import Diff
from dsh_acp.seams.changes import CHANGES
from dsh_acp.seams.documents import DOCUMENTS
from dsh_acp.session.log import Session

from .watcher import UndoConfig, Watcher

if TYPE_CHECKING:
    from .restoring import Restorer


class LoggedChanges:
    """Reads a session's changes from its log and the snapshots."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher

    async def of(self, session: Session) -> list[Diff]:
        from .showing import diffs_of

        return await diffs_of(self._watcher, session)

    async def show(self, agent: Agent, argument: str) -> str:
        from .showing import show_diff

        return await show_diff(self._watcher, agent)


@plugin(inject=[COMMANDS, HOME], uses=[DOCUMENTS], config=UndoConfig)
def apply(ctx: Context, config: UndoConfig) -> None:
    def restorer(agent: Agent) -> Restorer:
        from .restoring import Restorer

        return Restorer(agent, ctx[DOCUMENTS], watcher)

    async def undo(agent: Agent, argument: str) -> str:
        return await restorer(agent).undo(argument)

    async def redo(agent: Agent, argument: str) -> str:
        return await restorer(agent).redo(argument)

    async def rewind(agent: Agent, argument: str) -> str:
        return await restorer(agent).rewind(argument)

    watcher = Watcher(ctx[HOME], config)
    changes = LoggedChanges(watcher)
    ctx.provide(CHANGES, changes)
    ctx.on(EXECUTE, watcher.watch, order=order.Execute.SNAPSHOT)
    commands = ctx[COMMANDS]
    commands.register(Command("undo", "Take back the last turn that changed files, or one file", undo, "[path]"))
    commands.register(Command("redo", "Take back the last undo", redo))
    commands.register(Command("rewind", "Take back turns, in files and conversation", rewind, "[N] [files|chat]"))
    commands.register(Command("diff", "Show what this session has changed", changes.show))

"""`/land` brings a worktree's work into the main checkout, by the merge that keeps typing."""

from __future__ import annotations

import os
import posixpath
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import anyio

from dsh_acp.agent.agent import Agent
from dsh_acp.agent.commands import COMMANDS, Command
from dsh_acp.errors import DshError, ToolError
from dsh_acp.home import HOME
from dsh_acp.kernel import Context, plugin
from dsh_acp.seams.documents import DOCUMENTS, Documents, Location, Workspace
from dsh_acp.text.excerpts import first_items

if TYPE_CHECKING:
    from dsh_acp.workspace.transitions import Move
    from dsh_acp.workspace.worktrees import Work

MAX_LISTED = 50  # files


async def land(home: Path, documents: Documents, agent: Agent, name: str) -> str:
    """Land the session's own worktree in the folder that it was opened from, or another in the session's workspace."""
    from dsh_acp.workspace.worktrees import Worktree

    own = agent.settings.get("worktree")
    name = name.removeprefix("dsh/") or own or ""
    if not name:
        return "This session is in no worktree. Name one, as in `/land NAME`, or start one with `dsh --worktree NAME`."
    if not agent.workspace.local:
        return "Worktrees need the files to be on this machine."
    folder = agent.session.header["cwd"] if name == own else agent.workspace.cwd
    worktree = await anyio.to_thread.run_sync(Worktree, home, folder, name)
    if not worktree.exists:
        return f"There is no worktree `{name}`. `git worktree list` shows those that exist."
    if str(worktree.path) == worktree.origin:
        return f"This session was opened inside the worktree. Run `/land {name}` from the main checkout."
    work = await anyio.to_thread.run_sync(worktree.work)
    if not work.files and not work.submodules:
        return f"The worktree `{name}` has nothing new to land."
    # An editor knows the checkout by its own spelling.
    spelled = posixpath.normpath(posixpath.join(folder, os.path.relpath(worktree.origin, os.path.realpath(folder))))
    root = spelled if os.path.realpath(spelled) == worktree.origin else worktree.origin
    moves, conflicts = await _plan(documents, Workspace((root,), (worktree.origin,), agent.workspace.editors), work)
    if conflicts:
        advice = f"Settle them in either checkout, and run `/land` again. The worktree is `{worktree.path}`."
        return "\n".join(["Nothing was changed, since these files conflict:\n", *conflicts, f"\n{advice}"])
    written, failure = await _write(moves, worktree.origin)
    if failure:
        return f"The landing stopped at {failure}. Run `/land` again to finish it.\n\n{_listed(written)}".strip()
    await anyio.to_thread.run_sync(worktree.mark_landed, work)
    removal = f"git worktree remove --force {shlex.quote(str(worktree.path))}"
    ending = f"Nothing was committed. The worktree stays until you run `{removal}`."
    return f"Landed `{name}` in `{root}`.\n\n{_listed(written)}\n\n{ending}"


async def _plan(documents: Documents, target: Workspace, work: Work) -> tuple[dict[str, Move], list[str]]:
    from dsh_acp.workspace.transitions import Conflict, Move, Transition, why

    moves = {}
    conflicts = [f"- `{path}`: it is a submodule, so merge the branch with git." for path in work.submodules]
    # Removals come first, since a file may make way for a folder. The worktree keeps whatever was moved.
    for path, (before, after) in sorted(work.files.items(), key=lambda item: item[1][1] is not None):
        place = Location(posixpath.join(target.cwd, path), posixpath.join(target.real_roots[0], path))
        moves[path] = Move(documents, target, place)
        try:
            await moves[path].plan([Transition((before,), after)])
        except (Conflict, ToolError) as error:
            conflicts.append(f"- `{path}`: {why(error)}.")
    return moves, conflicts


async def _write(moves: dict[str, Move], root: str) -> tuple[list[str], str]:
    """Return the lines for the files that were written, and what stopped the rest."""
    from dsh_acp.workspace.transitions import Conflict, remove_empty_folders, why

    written: list[str] = []
    with anyio.CancelScope(shield=True):  # once it has begun, a landing is made whole
        for path, move in moves.items():
            try:
                await move.write(lambda: None)
            except (Conflict, ToolError) as error:
                return written, f"`{path}`: {why(error)}"
            written.append(f"- {'Wrote' if move.result else 'Removed'} `{path}`.")
            if move.result is None:
                remove_empty_folders(posixpath.join(root, path), root)
    return written, ""


def _listed(lines: list[str]) -> str:
    return "\n".join(first_items(lines, MAX_LISTED))


@plugin(inject=[COMMANDS, HOME], uses=[DOCUMENTS])
def apply(ctx: Context) -> None:
    async def run(agent: Agent, argument: str) -> str:
        try:
            return await land(ctx[HOME], ctx[DOCUMENTS], agent, argument)
        except DshError as error:
            return f"Cannot land: {error}"

    ctx[COMMANDS].register(Command("land", "Bring a worktree's work into the main checkout", run, "[name]"))

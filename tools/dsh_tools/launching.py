"""Starts a program for a call, inside the confinement that the permission policy chose."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from dsh_acp.agent.tools import Call
from dsh_acp.errors import ToolError
from dsh_acp.seams.sandbox import SANDBOX, Confined
from dsh_acp.seams.subprocess import SUBPROCESS, Process


def not_started(error: OSError) -> ToolError:
    return ToolError("COMMAND_NOT_STARTED", f"{error}. Try again, or tell the user.")


async def confine(call: Call, argv: Sequence[str]) -> Confined:
    if call.confinement is None:
        return Confined(argv, {})
    if (sandbox := call.ctx.get(SANDBOX)) is None:
        raise OSError("The sandbox has just been unloaded")
    return await sandbox.confine(argv, call.confinement)


async def launch(call: Call, argv: Sequence[str], env: Mapping[str, str]) -> Process:
    try:
        if (world := call.ctx.get(SUBPROCESS)) is None:
            raise OSError("No row provides the service subprocess")
        confined = await confine(call, argv)
        return await world.spawn(
            confined.argv, cwd=call.agent.workspace.cwd, env={**confined.env, **env}, wiring="pipes"
        )
    except OSError as error:
        raise not_started(error) from None

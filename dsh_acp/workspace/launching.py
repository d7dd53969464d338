"""Starts a program for a call, inside the confinement that the permission policy chose."""

from __future__ import annotations

import codecs
from collections.abc import Mapping, Sequence
from contextlib import aclosing

import anyio

from dsh_acp.agent.tools import Call, Result
from dsh_acp.errors import ToolError
from dsh_acp.seams.sandbox import SANDBOX, Confined
from dsh_acp.seams.subprocess import SUBPROCESS, Process, Wiring

MAX_OUTPUT = 2**20  # bytes that `run_program` keeps, from the end


def not_started(error: OSError) -> ToolError:
    return ToolError("COMMAND_NOT_STARTED", f"{error}. Try again, or tell the user.")


async def confine(call: Call, argv: Sequence[str]) -> Confined:
    if call.confinement is None:
        return Confined(argv, {})
    if (sandbox := call.ctx.get(SANDBOX)) is None:
        raise OSError("The sandbox has just been unloaded")
    return await sandbox.confine(argv, call.confinement)


async def launch(call: Call, argv: Sequence[str], env: Mapping[str, str], wiring: Wiring = "pipes") -> Process:
    try:
        if (world := call.ctx.get(SUBPROCESS)) is None:
            raise OSError("No row provides the service subprocess")
        confined = await confine(call, argv)
        return await world.spawn(
            confined.argv, cwd=call.agent.workspace.cwd, env={**confined.env, **env}, wiring=wiring
        )
    except OSError as error:
        raise not_started(error) from None


async def run_program(call: Call, argv: Sequence[str], *, timeout: float | None = None) -> Result:
    """Run a program in the workspace, show its output as it comes, and return that with the exit status.

    It is confined as the permission policy chose for the `Execution` of the call's intent.
    """
    if call.intent.runs is None:
        raise ToolError("COMMAND_NOT_STARTED", f"The intent of {call.tool.name} does not say what it runs.")
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    output = bytearray()
    status = None
    async with aclosing(await launch(call, argv, {}, "output")) as process:
        with anyio.move_on_after(timeout):
            while data := await process.read():
                call.show(decoder.decode(data))
                output += data
                del output[:-MAX_OUTPUT]
            status = await process.wait()
    text = output.decode(errors="replace").rstrip("\n")
    if status is None:
        return Result(f"{text}\n[It was stopped after {timeout:g} seconds.]".lstrip(), error=True)
    return Result(f"{text}\n[Exit status {status}]".lstrip(), view={"exit": status})

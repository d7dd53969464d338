"""Reads the task of a headless run."""

from __future__ import annotations

from dsh_acp.errors import UsageError
from dsh_acp.seams.face import Launch
from dsh_acp.wire.stdio import Stdio

LARGEST_TASK = 64 * 2**20  # bytes


async def read_task(launch: Launch) -> str | None:
    """Return the task from the command line or from stdin, or None if a signal came first."""
    task = launch.options["task"]
    if task == "-" and (task := await _read_stdin(launch)) is None:
        return None
    if not (task or "").strip():
        raise UsageError('Give a task, as in `dsh "Fix the failing test"`, or `-` to read it from stdin.')
    return str(task)


async def _read_stdin(launch: Launch) -> str | None:
    stdio = Stdio(launch.stdin, launch.stdout)
    data = bytearray()

    async def read() -> None:
        while len(data) <= LARGEST_TASK and (chunk := await stdio.read()):
            data.extend(chunk)

    if not await launch.unless_interrupted(read):
        return None
    if len(data) > LARGEST_TASK:
        raise UsageError(f"The task is over {LARGEST_TASK >> 20} MB. Save it to a file, and name that file.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(f"The task on stdin is not UTF-8 (byte {error.start}). Convert it first.") from None

"""Reads the task of a headless run, and what is attached to it."""

from __future__ import annotations

import os
from contextlib import suppress

from dsh_acp.errors import UsageError
from dsh_acp.seams.face import Launch
from dsh_acp.session.content import Block, FileBlock, text_block
from dsh_acp.wire.stdio import Stdio

from .attached import content_block, file_block

LARGEST_TASK = 64 * 2**20  # bytes
UNREAD = "The input on stdin is not read. Add `--file -` to attach it, or `</dev/null` to hide this."


async def read_task(launch: Launch) -> list[Block] | None:
    """Return the task and its attachments, or None if a signal came first."""
    task = launch.options["task"] or ""
    files = list(dict.fromkeys(launch.options.get("file") or ()))
    if task == "-" and "-" in files:
        raise UsageError("stdin can be the task or `--file -`, but not both.")
    if task.strip() and "-" in (task, *files):
        piped = await _read_stdin(launch)
        if piped is None:
            return None
    else:
        piped = b""
    task = _decoded(piped) if task == "-" else task
    if not task.strip():
        raise UsageError('Give a task, as in `dsh "Fix the failing test"`, or `-` to read it from stdin.')
    attached = [_stdin_block(piped) if name == "-" else file_block(name, os.getcwd()) for name in files]
    return [text_block(task), *attached]


def has_unread_input(launch: Launch) -> bool:
    """Look without reading, since a shell's loop may own that input."""
    import fcntl
    import termios

    with suppress(OSError):
        return not os.isatty(launch.stdin) and any(fcntl.ioctl(launch.stdin, termios.FIONREAD, bytes(4)))
    return False


def _stdin_block(data: bytes) -> Block:
    if not data:
        raise UsageError("--file -: stdin is empty. If the command writes to stderr, add 2>&1 before the pipe.")
    return content_block(data, "stdin", FileBlock(type="file", uri="stdin"))


def _decoded(task: bytes) -> str:
    try:
        return task.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(f"The task on stdin is not UTF-8 (byte {error.start}). Convert it first.") from None


async def _read_stdin(launch: Launch) -> bytes | None:
    stdio = Stdio(launch.stdin, launch.stdout)
    data = bytearray()

    async def read() -> None:
        while len(data) <= LARGEST_TASK and (chunk := await stdio.read()):
            data.extend(chunk)

    if not await launch.unless_interrupted(read):
        return None
    if len(data) > LARGEST_TASK:
        raise UsageError(f"The input on stdin is over {LARGEST_TASK >> 20} MB. Save it to a file, and name that file.")
    return bytes(data)

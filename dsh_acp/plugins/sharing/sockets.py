"""Makes and finds the socket of a session, and runs JSON-RPC on it."""

from __future__ import annotations

import os
import socket
import time
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

from dsh_acp.kernel import task_group
from dsh_acp.text.encoding import digest
from dsh_acp.wire.stdio import Stdio

FOLDER = "sockets"  # in the home, where no sandboxed command can put one of its own
STALE_AFTER = 86_400  # seconds after which the socket of a process that was killed is removed


@contextmanager
def listening(home: Path, session_id: str) -> Iterator[socket.socket]:
    """Listen for a session. The caller holds its lock, so a socket that is there already is a dead one."""
    path = _path(home, session_id)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    _remove_stale(path.parent)
    path.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        with _inside(path.parent):
            listener.bind(path.name)
        listener.listen()
        listener.setblocking(False)
        try:
            yield listener
        finally:
            path.unlink(missing_ok=True)


def connect(home: Path, session_id: str) -> socket.socket | None:
    """Return a connection to the session's holder, or None if nobody listens for it."""
    return _connect(_path(home, session_id))


def connect_to_all(home: Path, but: Collection[str]) -> list[socket.socket]:
    """Return a connection to the holder of each session, but for these sessions."""
    own = {_path(home, session_id) for session_id in but}
    others = [path for path in (home / FOLDER).glob("*") if path not in own]
    return list(filter(None, map(_connect, others)))


@asynccontextmanager
async def stream_on(connection: socket.socket) -> AsyncIterator[Stdio]:
    """Read and write a connection without blocking, and close it on leaving."""
    with connection:
        stream = Stdio(connection.fileno(), connection.fileno())
        async with task_group() as tasks:
            tasks.start_soon(stream.keep_sending)
            yield stream
            tasks.cancel_scope.cancel()


def _path(home: Path, session_id: str) -> Path:
    return home / FOLDER / digest(session_id)


def _connect(path: Path) -> socket.socket | None:
    connection = socket.socket(socket.AF_UNIX)
    connection.setblocking(False)  # a local connection is made at once, or not at all
    try:
        with _inside(path.parent):
            connection.connect(path.name)
    except OSError:
        connection.close()
        return None
    return connection


def _remove_stale(folder: Path) -> None:
    for path in folder.iterdir():
        with suppress(OSError):  # another process is at the same work
            if path.stat().st_mtime < time.time() - STALE_AFTER:
                if alive := _connect(path):
                    alive.close()
                else:
                    path.unlink()


@contextmanager
def _inside(folder: Path) -> Iterator[None]:
    """Work in a folder for one call that does not wait. A socket's path may have only 104 bytes, and a home more."""
    here = os.open(".", os.O_RDONLY)
    try:
        os.chdir(folder)
        yield
    finally:
        os.fchdir(here)
        os.close(here)

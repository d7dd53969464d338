"""Lets one dsh process at a time change a file of this machine."""

from __future__ import annotations

import fcntl
import os
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress

import anyio

TIMEOUT = 5  # seconds; a longer lock is another program's, and is passed over
POLL = 0.005  # seconds


@asynccontextmanager
async def locked(path: str | None) -> AsyncIterator[None]:
    """Lock the file itself, so that nothing is left behind. With no file, or no locks where it lies, go on unlocked."""
    with ExitStack() as stack:
        with suppress(OSError), anyio.move_on_after(TIMEOUT):
            while path and os.path.isfile(path) and not _try_lock(path, stack):
                await anyio.sleep(POLL)
        yield


def _try_lock(path: str, stack: ExitStack) -> bool:
    with ExitStack() as attempt, suppress(BlockingIOError):
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        attempt.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.path.samestat(os.fstat(descriptor), os.stat(path)):  # else the last holder replaced the file
            stack.push(attempt.pop_all())
            return True
    return False

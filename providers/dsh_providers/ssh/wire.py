"""What the two ends of the connection say: a JSON array on each line.

A request is `[id, method, *arguments]`, and its answer `[id, error, result]`.
"""

from __future__ import annotations

import base64
import errno
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from dsh_acp.wire.framing import read_lines

GREETING = b"dsh is ready"  # what a login script prints comes before it
LARGEST = 64 * 2**20  # bytes of a message
HEARTBEAT = 15  # seconds between signs of life
SILENCE = 120  # seconds until the host gives up on us
BYTES = "\0"  # no other key can be this


def encode(*message: object) -> bytes:
    line = json.dumps(message, default=lambda data: {BYTES: base64.b64encode(data).decode()})
    if len(line) > LARGEST:
        raise OSError(errno.EFBIG, f"Over {LARGEST * 3 >> 22} MB cannot go through SSH at once")
    return line.encode() + b"\n"


def decode(line: bytes) -> Any:
    return json.loads(line, object_hook=lambda found: base64.b64decode(found[BYTES]) if BYTES in found else found)


async def lines(read: Callable[[], Awaitable[bytes]]) -> AsyncIterator[bytes]:
    async for line in read_lines(read, LARGEST + 1):
        if line.endswith(b"\n"):  # else the connection broke in the middle of it
            yield line[:-1]


def describe(error: Exception) -> list[Any]:
    """By name, since the numbers differ between systems."""
    if isinstance(error, OSError):
        return [errno.errorcode.get(error.errno or errno.EIO), error.strerror or str(error), error.filename]
    return ["ValueError" if isinstance(error, ValueError) else "EIO", str(error), None]


def rebuild(name: str, message: str, path: str | None) -> Exception:
    return ValueError(message) if name == "ValueError" else OSError(getattr(errno, name, errno.EIO), message, path)

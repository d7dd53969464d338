"""Splits a stream of bytes into lines. It runs on SSH hosts too, and so uses the standard library alone."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable


class LineTooLong(ValueError):
    """A line has passed the limit of its stream."""


async def read_lines(
    read: Callable[[], Awaitable[bytes]], max_bytes: int, on_too_long: Callable[[], object] | None = None
) -> AsyncIterator[bytes]:
    """Yield each line with its LF, as a file does, until `read` returns nothing. Only the last can lack the LF.

    A line over `max_bytes` raises `LineTooLong`. With `on_too_long`, that is called and the line is skipped.
    """
    pending = bytearray()
    skipping = False
    while chunk := await read():
        start = 0
        while start < len(chunk):
            end = chunk.find(b"\n", start) + 1 or len(chunk)
            if not skipping:
                pending += chunk[start:end]
            if len(pending) > max_bytes:
                if on_too_long is None:
                    raise LineTooLong(f"it sent a message of over {max_bytes:,} bytes")
                on_too_long()
                pending.clear()
                skipping = True
            if chunk.endswith(b"\n", start, end):
                line = bytes(pending)
                pending.clear()
                skipping = False
                if line:
                    yield line
            start = end
    if pending:
        yield bytes(pending)

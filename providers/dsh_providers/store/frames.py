"""The bytes of a log file: JSON lines, in checksummed zstd frames or plain."""

from __future__ import annotations

import io
import json
from collections.abc import Iterator
from typing import BinaryIO

import zstandard

from dsh_acp.text.encoding import Json

COMPRESSED, PLAIN = "session.jsonl.zstd", "session.jsonl"
MAGIC = zstandard.MAGIC_NUMBER.to_bytes(4, "little")
PIECE = 4096  # a frame's length shows only as it is read, and what is fed past its end is copied


class Damaged(Exception):
    def __init__(self, offset: int) -> None:
        super().__init__(f"at byte {offset}")


def encode(name: str, lines: bytes) -> bytes:
    return lines if name == PLAIN else zstandard.ZstdCompressor(level=1, write_checksum=True).compress(lines)


def decode(name: str, data: bytes) -> tuple[list[Json], int]:
    """The records, and where they end. What follows that is a torn tail; sound data after a bad spot is damage."""
    records, end = _decode_plain(data) if name == PLAIN else _decode_frames(data)
    if not records:  # a file gets its name only once its first write is durable
        raise Damaged(0)
    return records, end


def first_records(name: str, file: BinaryIO) -> Iterator[Json]:
    """Records from the start, read only as far as they are taken. Raises ValueError at a bad spot."""
    if name != PLAIN:
        file = io.BufferedReader(zstandard.ZstdDecompressor().stream_reader(file, PIECE, read_across_frames=True))
    try:
        yield from map(json.loads, file)
    except zstandard.ZstdError as error:
        raise ValueError(error) from None


def _decode_frames(data: bytes) -> tuple[list[Json], int]:
    decompressor, frames, end = zstandard.ZstdDecompressor(), [], 0
    while frame := _frame_at(decompressor, data, end):
        frames.append(frame[0])
        end = frame[1]
    later = end
    while (later := data.find(MAGIC, later + 1)) >= 0:
        if _frame_at(decompressor, data, later):
            raise Damaged(end)
    try:  # as one document, so that all records share their keys in memory
        return json.loads(b"[" + b"".join(frames).rstrip(b"\n").replace(b"\n", b",") + b"]"), end
    except ValueError:
        raise Damaged(0) from None


def _frame_at(decompressor: zstandard.ZstdDecompressor, data: bytes, at: int) -> tuple[bytes, int] | None:
    """The content and the end of the frame that starts here, if it is whole and its checksum holds."""
    if not data.startswith(MAGIC, at):
        return None
    reader, parts = decompressor.decompressobj(), []
    try:
        while not reader.eof and (piece := data[at : at + PIECE]):
            parts.append(reader.decompress(piece))
            at += len(piece)
    except zstandard.ZstdError:
        return None
    return (b"".join(parts), at - len(reader.unused_data)) if reader.eof else None


def _decode_plain(data: bytes) -> tuple[list[Json], int]:
    records, end, broken = [], 0, False
    for line in data.split(b"\n")[:-1]:
        try:
            found = [json.loads(line)] if line.strip() else []
        except ValueError:
            broken = True
            continue
        if broken and found:
            raise Damaged(end)
        if not broken:
            records += found
            end += len(line) + 1
    return records, end

"""Keeps what is slow to make in files. Deleting or damaging one changes no result."""

import json
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from dsh_acp.home import write_private
from dsh_acp.text.encoding import to_json


def write_cache(path: Path, version: str, value: object) -> None:
    """Keep JSON data that is slow to make. A cache that cannot be written is left out."""
    data = to_json(value)
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, exist_ok=True)
        write_private(path, _cache_stamp(version, data) + b"\n" + data)


def read_cache(path: Path, version: str) -> Any:
    """Return what `write_cache` kept, or None if that is missing, damaged or of another version."""
    try:
        stamp, _, data = path.read_bytes().partition(b"\n")
    except OSError:
        return None
    return json.loads(data) if stamp == _cache_stamp(version, data) else None


def _cache_stamp(version: str, data: bytes) -> bytes:
    return f"{version} {zlib.crc32(data):08x}".encode()

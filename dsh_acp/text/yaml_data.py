"""Reads YAML as users write it, within limits."""

from __future__ import annotations

from typing import Any

MAX_BYTES = 2**20
MAX_VALUES = 200_000  # with aliases expanded


def from_yaml(source: bytes | str) -> Any:
    """Raises ValueError, with the line but not its text, which may hold a secret."""
    from .yaml_loader import load  # a start that reads no YAML saves the import

    if len(source) > MAX_BYTES:
        raise ValueError(f"it is larger than {MAX_BYTES:,} bytes")
    data = load(source)
    pending = [data]
    for _ in range(MAX_VALUES):
        if not pending:
            return data
        value = pending.pop()
        if isinstance(value, dict):
            pending += value.values()
        elif isinstance(value, list):
            pending += value
    raise ValueError(f"it holds more than {MAX_VALUES:,} values")

"""Reads what a client sends. The shapes are few and flat, and pydantic's import would double the start."""

from __future__ import annotations

from typing import TypeVar

from dsh_acp.errors import UsageError
from dsh_acp.text.encoding import Json, lookup

T = TypeVar("T")
NAMES: dict[type, str] = {str: "text", int: "a whole number", list: "a list", dict: "an object"}


def field(params: Json, name: str, kind: type[T], default: T | None = None) -> T:
    value = default if params.get(name) is None else params[name]
    if not isinstance(value, kind):
        raise UsageError(f"{name} must be {NAMES[kind]}.")
    return value


def items(params: Json, name: str, kind: type[T]) -> list[T]:
    values: list[T] = field(params, name, list, [])
    if not all(isinstance(value, kind) for value in values):
        raise UsageError(f"Each of {name} must be {NAMES[kind]}.")
    return values


def capability(capabilities: Json, *path: str) -> bool:
    """Say whether a client announces something, which it does with `true` or with an object."""
    value = lookup(capabilities, path)
    return value is True or isinstance(value, dict)

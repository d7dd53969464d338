"""Describes and recognises plain JSON types without pydantic, whose import is a large part of a first turn.

This only ever says yes. Any other type, and any value that needs a conversion or an error message, is pydantic's.
"""

from __future__ import annotations

import dataclasses
import inspect
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean"}
SETTINGS = "__pydantic_config__"


class NotPlain(Exception):
    """A type needs pydantic."""


class AtLeast:
    """Sets a lower bound, as in `Annotated[int, AtLeast(1)]`."""

    def __init__(self, least: float) -> None:
        self.least = least

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return {**handler(source), "ge": self.least}


def plain_schema(hint: Any, within: tuple[object, ...] = ()) -> dict[str, Any]:
    """Return the JSON Schema of a type, or raise `NotPlain`. An optional type gets the schema of its value."""
    origin = get_origin(hint)
    arguments = get_args(hint)
    if origin is None and hint in SCALARS:
        return {"type": SCALARS[hint]}
    if origin is Annotated and all(isinstance(note, (str, AtLeast)) for note in arguments[1:]):
        bounds = [note.least for note in arguments[1:] if isinstance(note, AtLeast)]
        return ({"minimum": bounds[-1]} if bounds else {}) | plain_schema(arguments[0], within)
    if origin in (Union, UnionType) and arguments[1:] == (NoneType,):
        return plain_schema(arguments[0], within)
    if origin is Literal and all(type(each) is str for each in arguments):
        return {"enum": list(arguments), "type": "string"}
    if origin is list and arguments:
        return {"items": plain_schema(arguments[0], within), "type": "array"}
    if _is_record(hint) and hint not in within:
        return _record_schema(hint, (*within, hint))
    raise NotPlain


def object_schema(properties: dict[str, Any], required: list[str]) -> dict[str, Any]:
    return {"properties": properties, **({"required": required} if required else {}), "type": "object"}


def fits(value: Any, schema: dict[str, Any]) -> bool:
    """Say whether a value has exactly the form of a plain schema, and so needs no conversion. No object has."""
    if schema["type"] == "array":
        return type(value) is list and all(fits(each, schema["items"]) for each in value)
    if SCALARS.get(type(value)) != schema["type"]:
        return False
    return value in schema.get("enum", [value]) and value >= schema.get("minimum", value)


def _is_record(hint: Any) -> bool:
    """Say whether this is a dataclass with no aliases and no schema of its own."""
    if not dataclasses.is_dataclass(hint) or {name for name in dir(hint) if "pydantic" in name} != {SETTINGS}:
        return False
    return bool(getattr(hint, SETTINGS) == {"extra": "ignore"})


def _record_schema(record: Any, within: tuple[object, ...]) -> dict[str, Any]:
    hints = get_type_hints(record, include_extras=True)
    fields = dataclasses.fields(record)
    properties = {field.name: plain_schema(hints[field.name], within) for field in fields}
    required = [field.name for field in fields if field.default is field.default_factory is dataclasses.MISSING]
    was_written = not record.__doc__.startswith(f"{record.__name__}(")  # else it is the one that dataclasses make up
    description = {"description": inspect.cleandoc(record.__doc__)} if was_written else {}
    return description | object_schema(properties, required)

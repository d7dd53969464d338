"""Describes and recognises plain JSON types without pydantic, whose import is a large part of a first turn.

This only ever says yes. Any other type, and any value that needs a conversion or an error message, is pydantic's.
"""

from __future__ import annotations

import dataclasses
import inspect
from functools import lru_cache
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
    """Say whether a value has exactly the form of a plain schema, and so needs no conversion."""
    if schema["type"] == "array":
        return type(value) is list and all(fits(each, schema["items"]) for each in value)
    if schema["type"] == "object":
        if type(value) is not dict or not value.keys() >= set(schema.get("required", ())):
            return False
        return all(fits(value[name], each) for name, each in schema["properties"].items() if name in value)
    if SCALARS.get(type(value)) != schema["type"]:
        return False
    return value in schema.get("enum", [value]) and value >= schema.get("minimum", value)


def built(value: Any, hint: Any) -> Any:
    """Return a copy of a value that fits the type's schema, with each object as its dataclass."""
    while get_origin(hint) in (Annotated, Union, UnionType):
        hint = get_args(hint)[0]
    if type(value) is list:
        return [built(each, get_args(hint)[0]) for each in value]
    if type(value) is dict:
        return hint(**{name: built(value[name], each) for name, each in _field_types(hint).items() if name in value})
    return value


@lru_cache(maxsize=256)
def _field_types(record: Any) -> dict[str, Any]:
    hints = get_type_hints(record, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(record)}


def _is_record(hint: Any) -> bool:
    """Say whether this is a dataclass with no aliases, and no schema or checks of its own."""
    if not dataclasses.is_dataclass(hint) or {name for name in dir(hint) if "pydantic" in name} != {SETTINGS}:
        return False
    return bool(getattr(hint, SETTINGS) == {"extra": "ignore"}) and not hasattr(hint, "__post_init__")


def _record_schema(record: Any, within: tuple[object, ...]) -> dict[str, Any]:
    properties = {name: plain_schema(hint, within) for name, hint in _field_types(record).items()}
    fields = dataclasses.fields(record)
    required = [field.name for field in fields if field.default is field.default_factory is dataclasses.MISSING]
    was_written = not record.__doc__.startswith(f"{record.__name__}(")  # else it is the one that dataclasses make up
    description = {"description": inspect.cleandoc(record.__doc__)} if was_written else {}
    return description | object_schema(properties, required)

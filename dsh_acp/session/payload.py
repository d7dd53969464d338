"""Gives the data of a logged event a type, without copying it.

A payload is a window on an event's JSON: its attributes are that dictionary. So reading a log builds nothing, a field
that a later version adds is kept, and a field that was left out reads as the default that its class declares.
"""

from __future__ import annotations

from typing import Any, ClassVar, dataclass_transform

from dsh_acp.text.encoding import Json

_REQUIRED: Any = object()
_CLASSES: dict[str, type[Payload]] = {}


class _Renamed:
    """Reads a field whose key in the log is not its name in Python."""

    def __init__(self, key: str, default: object) -> None:
        self.key = key
        self.default = default

    def __get__(self, payload: Payload, owner: object) -> object:
        data = vars(payload)
        return data[self.key] if self.default is _REQUIRED else data.get(self.key, self.default)


def stored_as(key: str, *, default: Any = _REQUIRED) -> Any:
    """Declare the key under which the log stores a field."""
    return _Renamed(key, default)


@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(stored_as,))
class _Fields:
    """Tells a type checker that subclasses are built like dataclasses. Real ones would slow the start."""


class Payload(_Fields):
    """Holds the data of one type of event. A subclass names that type, and declares the fields."""

    type: ClassVar[str] = ""
    _keys: ClassVar[dict[str, str]]
    _left_out_if_empty: ClassVar[set[str]]

    def __init_subclass__(cls, *, type: str) -> None:
        declared = {name: vars(cls).get(name) for name in cls.__annotations__}
        cls.type = type
        cls._keys = {name: value.key for name, value in declared.items() if isinstance(value, _Renamed)}
        cls._left_out_if_empty = {name for name, value in declared.items() if value in ("", (), False)}
        _CLASSES[type] = cls

    def __init__(self, **fields: object) -> None:
        data = vars(self)
        for name, value in fields.items():
            if value or (value is not None and name not in self._left_out_if_empty):
                data[self._keys.get(name, name)] = value

    def __repr__(self) -> str:
        return f"{type(self).__name__}({vars(self)})"


def payload_of(event_type: str, data: Json) -> Payload:
    """Return `data` as the class of its type, or as a bare `Payload` if no class declares that type."""
    payload = object.__new__(_CLASSES.get(event_type, Payload))
    payload.__dict__ = data
    return payload

"""Validation with pydantic, which is imported only when there is something to validate."""

from __future__ import annotations

import dataclasses
import json
import sys
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, TypeVar, dataclass_transform, get_type_hints

from .plain import AtLeast as AtLeast
from .plain import NotPlain, built, fits, plain_schema

if TYPE_CHECKING:
    from pydantic import TypeAdapter

T = TypeVar("T")


class ShapeError(ValueError):
    """A value does not fit its type. The message names each key that is wrong."""


Positive = Annotated[int, AtLeast(1)]


def camel(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.upper() if word == "url" else word.capitalize() for word in rest)


@dataclass_transform(kw_only_default=True, field_specifiers=(dataclasses.field,))
class Config:
    """A subclass is a dataclass whose fields are written in camelCase in a patch. Unknown keys are errors."""

    __pydantic_config__: Any = {"extra": "forbid", "alias_generator": camel}  # noqa: RUF012

    def __init_subclass__(cls) -> None:
        # No repr, since a config may hold a secret.
        dataclasses.dataclass(cls, kw_only=True, repr=False, eq=False)


@cache
def adapter(shape: Any) -> TypeAdapter[Any]:
    from pydantic import TypeAdapter

    return TypeAdapter(shape)


def parse(shape: type[T], value: object, *, strict: bool = False) -> T:
    """`value`, which is plain JSON data, as a `shape`. Unless `strict`, "5" passes for 5."""
    from pydantic import ValidationError

    validator: TypeAdapter[T] = adapter(shape)  # type: ignore[arg-type]
    try:
        if strict:
            return validator.validate_json(json.dumps(value, default=str), strict=True)
        return validator.validate_python(value)
    except ValidationError as error:
        # Inputs are left out of the message: one may be a secret.
        problems = [_describe(each["loc"], each["type"], each["msg"]) for each in error.errors()[:5]]
        raise ShapeError("; ".join(problems)) from None


def parse_config(shape: type[T], values: object) -> T:
    values = values or {}
    if issubclass(shape, Config) and isinstance(values, dict):
        with suppress(NotPlain, TypeError, ValueError):  # pydantic will say what is wrong, if anything is
            return shape(**_plain_fields(shape, values))
    return parse(shape, values, strict=True)


def _plain_fields(shape: type[Config], values: dict[str, object]) -> dict[str, object]:
    """Return the values by the names of their fields, or raise `NotPlain` if pydantic must look at one."""
    if not values:
        return {}
    if shape.__pydantic_config__ is not Config.__pydantic_config__ or "pydantic" in sys.modules:
        raise NotPlain  # a class that has validators has imported it
    hints = get_type_hints(shape, include_extras=True)
    names = {camel(field.name): field.name for field in dataclasses.fields(shape)}  # type: ignore[arg-type]
    for key, value in values.items():
        if key not in names or not fits(value, plain_schema(hints[names[key]])):
            raise NotPlain
    return {names[key]: built(value, hints[names[key]]) for key, value in values.items()}


def _describe(location: tuple[int | str, ...], kind: str, message: str) -> str:
    if kind in ("unexpected_keyword_argument", "extra_forbidden"):
        message = "unknown key"
    return f"{'.'.join(map(str, location))}: {message}" if location else message

"""Turns the host's values into JSON and back, by the names of their classes and fields.

The two processes may be of different releases. So an unknown field is left out, and an unknown class becomes None.
"""

from __future__ import annotations

from typing import Any

from dsh_acp.errors import DshError
from dsh_acp.host import attachment, view
from dsh_acp.seams import approval

CLASSES: dict[str, Any] = {
    name: value
    for module in (approval, attachment, view)
    for name, value in vars(module).items()
    if isinstance(value, type) and issubclass(value, tuple)
}
ERRORS = {kind.__name__: kind for base in DshError.__subclasses__() for kind in (base, *base.__subclasses__())}


def encode(value: object) -> Any:
    if isinstance(value, DshError):
        return {"error": type(value).__name__, "message": str(value)}
    if type(value).__name__ in CLASSES:
        fields = value._asdict()  # type: ignore[attr-defined]
        return {"class": type(value).__name__, "fields": {name: encode(each) for name, each in fields.items()}}
    if isinstance(value, tuple):
        return {"tuple": [encode(each) for each in value]}
    if isinstance(value, list):
        return [encode(each) for each in value]
    return {"json": value} if isinstance(value, dict) else value


def decode(data: Any) -> Any:
    match data:
        case {"class": name, "fields": fields}:
            kind = CLASSES.get(name)
            return kind and kind(**{name: decode(each) for name, each in fields.items() if name in kind._fields})
        case {"json": value}:
            return value
        case {"tuple": values}:
            return tuple(decode(values))
        case {"error": name, "message": message}:
            error = Exception.__new__(ERRORS.get(name, DshError))  # some kinds word their own message
            error.args = (message,)
            return error
        case list():
            return [decode(each) for each in data]
    return data

"""The one way in which data becomes bytes. A lone surrogate, which no UTF-8 reader accepts, becomes `?`."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

Json = dict[str, Any]
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str).encode


def to_json(value: object) -> bytes:
    return _encode(value).encode(errors="replace")


def from_json(data: str | bytes) -> Any:
    """Parse JSON from outside. Raises ValueError for all that is not JSON, too deep nesting included."""
    text = data if isinstance(data, str) else data.decode()
    try:
        value = json.loads(text)
        return json.loads(to_json(value)) if "\\ud" in text or "\\uD" in text else value
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def json_or_text(text: str) -> Any:
    """Parse a text if it is JSON, and else return it as it is."""
    try:
        return from_json(text)
    except ValueError:
        return text


def json_object(text: str) -> Json | None:
    """Return the JSON object that a text holds, or None if it holds anything else."""
    parsed = json_or_text(text)
    return parsed if isinstance(parsed, dict) else None


def lookup(value: Any, path: Iterable[str]) -> Any:
    """Return what nested objects hold under these keys, or None."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=16).hexdigest()

"""Puts settings before the user so that no key is shown, and nothing that would run is hidden."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from dsh_acp.plugins.guards.hooks.definitions import Hook
from dsh_acp.text.encoding import Json, to_json
from dsh_acp.text.excerpts import visible
from dsh_acp.text.secrets import MASK, SECRET_KEY, SECRET_TEXT

_AFTER_OPTION = r"(?i)(--[\w-]*(?:key|token|secret|password) )[\w.+=-]+(?!\S)"


def listed(heading: str, items: Sequence[str] = ()) -> str:
    """Indent items below a heading. Control characters, which could hide a part of one, are spelled out."""
    lines = [heading, *("  " + item.replace("\n", "\n      ") for item in items)]
    return visible("\n".join(lines))


def describe_hook(hook: Hook) -> str:
    when = " ".join(filter(None, (hook.event, hook.matcher, hook.condition and f"if {hook.condition.text}")))
    return f"on {when}, run: {masked(hook.shown)}"


def describe_entry(name: str, entry: Json) -> str:
    """Show all of a server's entry, since a variable such as NODE_OPTIONS can run code too."""
    rest = {key: value for key, value in entry.items() if key not in ("type", "command", "args", "url")}
    reached = masked(f"{command_line(entry)} {entry.get('url') or ''}".strip())
    return f"MCP server {name}: {reached}" + (f" with {as_json(rest)}" if rest else "")


def as_json(value: object) -> str:
    return to_json(masked(value)).decode()


def masked(value: object, key: str = "") -> Any:
    """Mask what looks like a key, but only if it is one plain word, in which no command can hide."""

    def if_plain(text: str) -> str:
        return MASK if re.fullmatch(r"[\w.:%+/=-]+", text) else text

    if isinstance(value, dict):
        return {name: masked(each, str(name)) for name, each in value.items()}
    if isinstance(value, list):
        return [masked(each, key) for each in value]
    if not isinstance(value, str):
        return value
    if re.search(SECRET_KEY, key) and if_plain(value) == MASK:
        return MASK
    return re.sub(SECRET_TEXT, lambda found: if_plain(found[0]), re.sub(_AFTER_OPTION, rf"\1{MASK}", value))


def command_line(entry: Json) -> str:
    return shlex.join(texts_in([entry.get("command"), entry.get("args")]))


def texts_in(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from texts_in(each)
    elif value is not None:
        yield str(value)

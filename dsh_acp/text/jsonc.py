"""Reads JSON with comments and trailing commas, and sets one value without touching the rest of the text."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from dsh_acp.text.encoding import Json, from_json, lookup

STRING = r'("(?:[^"\\\n]|\\.)*")'
COMMENT = re.compile(STRING + r"|\A\ufeff|//[^\r\n]*|/\*.*?\*/", re.DOTALL)
TRAILING_COMMA = re.compile(STRING + r"|,(?=\s*[}\]])")
TOKEN = re.compile(r"[^\s,:]")
REST_OF_LINE = re.compile(r"[ \t]*(//[^\r\n]*)?(?=\r?\n)")


def load(text: str) -> Json:
    """Raises ValueError, with the line where there is one."""
    strict = _strict(text)
    value = from_json(strict) if strict.strip() else {}
    if not isinstance(value, dict):
        raise ValueError("it must hold one object, in { }")
    return value


def load_settings(text: str) -> Json:
    """As `load`, but refuse a repeated key, since the second would drop the rules or hooks of the first."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> Json:
        for key, count in Counter(key for key, _ in pairs).items():
            if count > 1:
                raise ValueError(f"it has the key {key!r} twice")
        return {}

    value = load(text)
    json.loads(_strict(text).strip() or "{}", object_pairs_hook=without_repeats)
    return value


def assign(text: str, path: Sequence[str], value: object) -> str:
    if lookup(load(text), path) == value:
        return text
    newline = "\r\n" if "\r\n" in text else "\n"
    if not _strict(text).strip():
        if text.lstrip("\ufeff") and not text.endswith("\n"):
            text += newline
        text += "{}" + newline
    strict = _strict(text)
    indented = re.search(r'^([ \t]+)"', text, re.MULTILINE)
    unit = indented[1] if indented else "  "

    def written(keys: Sequence[str], depth: int) -> str:
        if not keys:
            return json.dumps(value, ensure_ascii=False)
        return f"{{{member(keys, depth + 1)}{newline}{unit * depth}}}"

    def member(keys: Sequence[str], depth: int) -> str:
        return f"{newline}{unit * depth}{json.dumps(keys[0])}: {written(keys[1:], depth)}"

    start = end = strict.index("{")
    for depth, key in enumerate(path):
        if strict[start] != "{":
            if strict[start:end] != "null":
                raise ValueError(f"{'.'.join(path[:depth])} must be an object, in {{ }}")
            return text[:start] + written(path[depth:], depth) + text[end:]
        members = _members(strict, start)
        if key not in members:  # it goes first, so that no line of the user's needs a comma
            rest = REST_OF_LINE.match(text, start + 1)
            at = rest.end() if rest else start + 1
            comma = "," if members else ""
            next_depth = depth + 1 if members else depth
            gap = "" if rest else newline + unit * next_depth
            return text[:at] + member(path[depth:], depth + 1) + comma + gap + text[at:]
        start, end = members[key]
    return text[:start] + written((), 0) + text[end:]


def _strict(text: str) -> str:
    """As plain JSON, with each character in its place."""
    for pattern in (COMMENT, TRAILING_COMMA):
        text = pattern.sub(lambda found: found[1] or re.sub(r"[^\n]", " ", found[0]), text)
    return text


def _members(strict: str, brace: int) -> dict[str, tuple[int, int]]:
    """Return where each value of an object starts and ends. Of two with one key the last counts, as in the editors."""
    decode = json.JSONDecoder().raw_decode
    spans = {}
    at = brace + 1
    key = None
    while (token := TOKEN.search(strict, at)) and token[0] != "}":
        value, at = decode(strict, token.start())
        if key is None:
            key = value
        else:
            spans[key] = (token.start(), at)
            key = None
    return spans

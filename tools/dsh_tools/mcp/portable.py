"""Names and schemas in a form that every provider takes. One that is refused would fail each request."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

from dsh_acp.text.encoding import Json, digest

LONGEST_NAME = 64
COMBINATORS = ("allOf", "anyOf", "oneOf")


def portable_name(server: str, tool: str, taken: Collection[str]) -> str:
    name = re.sub(r"[^A-Za-z0-9_-]", "_", f"mcp__{server}__{tool}")
    if len(name) <= LONGEST_NAME and name not in taken:
        return name
    short = re.sub(r"[^A-Za-z0-9_-]", "_", f"mcp__{server[:20]}__{tool}")[: LONGEST_NAME - 9]
    return f"{short}_{digest(repr((server, tool)))[:8]}"


def portable_schema(schema: Json) -> Json:
    """The top must be a plain object, and each array needs `items`. The server checks the arguments itself."""
    branches = [each for key in COMBINATORS if isinstance(schema.get(key), list) for each in schema[key]]
    properties: Json = {}
    for each in (*branches, schema):
        if isinstance(each, dict) and isinstance(each.get("properties"), dict):
            properties |= each["properties"]
    rest = {key: value for key, value in schema.items() if key not in (*COMBINATORS, "not", "enum", "$schema")}
    return dict(_with_items({**rest, "type": "object", "properties": properties}))


def _with_items(node: Any) -> Any:
    if isinstance(node, list):
        return [_with_items(each) for each in node]
    if not isinstance(node, dict):
        return node
    repaired = {key: _with_items(value) for key, value in node.items()}
    return {"items": {}, **repaired} if node.get("type") == "array" else repaired

"""Repairs the slips in a call that have one plain meaning, before it is validated.

Guards and hooks see the repaired call. Whatever is in doubt is left for the validation to name.
"""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Collection
from typing import Any

from dsh_acp.text.encoding import Json

# Our names, each with what other agents call it. Letter case, `_` and `-` never matter.
TOOL_NAMES = {
    "bash": "shell run_shell_command execute_command exec_command shell_command run_terminal_cmd",
    "read": "read_file view_file",
    "write": "write_file write_to_file",
    "edit": "edit_file multi_edit str_replace",
    "read_image": "view_image",
}
PARAMETER_NAMES = {
    "file_path": "path file filename absolute_path target_file",
    "path": "directory dir dir_path folder file_path target_directory",
    "content": "contents text file_text",
    "old_string": "old_str old_text",
    "new_string": "new_str new_text",
    "command": "cmd",
    "timeoutMs": "timeout",
    "workdir": "cwd working_directory directory dir_path",
    "run_in_background": "background is_background",
    "pattern": "query regex glob glob_pattern",
    "include": "glob file_pattern include_pattern",
    "ignore_case": "-i case_insensitive",
    "context": "-C -A -B context_lines",
    "offset": "start_line",
    "name": "skill",
}
REMARKS = {"description", "explanation", "n"}  # other agents' tools take these, and they change nothing
MIN_TIMEOUT_MS = 1000  # a smaller `timeout` is meant in seconds
_TYPES = {"array": list, "object": dict, "boolean": bool, "integer": int, "number": int | float}


def meant_tool(name: str, known: Collection[str]) -> str:
    """Read `Bash`, `functions.bash` or `bash<|channel|>commentary` as `bash`."""
    bare = re.sub(r"^(functions|default_api)[.:]|(<\||:\d+$).*", "", name.strip())
    return _meant(bare, known, TOOL_NAMES) or name


def decoded_arguments(text: str) -> Any:
    """Allow raw line ends inside strings, and an object that was encoded twice. Raises `ValueError`."""
    try:
        arguments = json.loads(text, strict=False)
        return json.loads(arguments, strict=False) if isinstance(arguments, str) else arguments
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def repaired(value: Any, schema: object, *, closed: bool) -> Any:
    """Bring a value to the form of its schema. Keys are renamed or dropped only if that is `closed` to others."""
    if not isinstance(schema, dict):
        return value
    kind = _type_of(schema)
    if isinstance(value, str):
        value = _from_string(value, kind, schema.get("enum"))
    if kind == "array" and isinstance(value, dict):
        value = [value]
    if isinstance(value, list):
        return [repaired(item, schema.get("items"), closed=closed) for item in value]
    if isinstance(value, dict) and isinstance(properties := schema.get("properties"), dict):
        named = _renamed(value, properties) if closed else value
        return {key: repaired(each, properties.get(key), closed=closed) for key, each in named.items()}
    return value


def _type_of(schema: Json) -> str:
    """Return the one type that a schema takes beside null, or nothing."""
    kinds = schema.get("type")
    if isinstance(choices := schema.get("anyOf"), list):
        kinds = [each.get("type") if isinstance(each, dict) else None for each in choices]
    kinds = [kind for kind in (kinds if isinstance(kinds, list) else [kinds]) if kind != "null"]
    return str(kinds[0]) if len(kinds) == 1 else ""


def _from_string(text: str, kind: str, choices: object) -> object:
    if isinstance(choices, list) and text not in choices and kind not in _TYPES:
        return _meant(text, [each for each in choices if isinstance(each, str)], {}) or text
    if kind not in _TYPES:
        return text
    try:
        value = decoded_arguments(text.lower() if kind == "boolean" else text)
    except ValueError:
        return text
    fits = isinstance(value, _TYPES[kind]) or (kind == "array" and isinstance(value, dict))
    return value if fits else text


def _renamed(given: Json, properties: Json) -> Json:
    values = {key: value for key, value in given.items() if key in properties}
    for key, value in given.items():
        if key in properties:
            continue
        meant = _meant(key, properties.keys() - values.keys(), PARAMETER_NAMES)
        if meant == "timeoutMs" and key == "timeout" and re.fullmatch(r"\d{1,9}(\.\d+)?", str(value)):
            value = round(float(value) * 1000 if float(value) < MIN_TIMEOUT_MS else float(value))
        if meant or _plain(key) not in REMARKS:
            values[meant or key] = value
    if values.get("offset") == 0 and properties.get("offset", {}).get("minimum") == 1:
        values["offset"] = 1
    words = values.get("command")
    if isinstance(words, list) and _type_of(properties.get("command", {})) == "string":
        values["command"] = shlex.join(map(str, words))
    return values


def _meant(name: str, known: Collection[str], other_names: dict[str, str]) -> str | None:
    plain = _plain(name)
    found = [each for each in known if _plain(each) == plain]
    found = found or [each for each in known if plain in map(_plain, other_names.get(each, "").split())]
    return found[0] if len(found) == 1 else None


def _plain(name: str) -> str:
    return re.sub(r"[-_\s]", "", name).lower()

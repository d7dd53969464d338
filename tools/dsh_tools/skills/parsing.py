"""A skill's file: YAML between two `---` lines, and then its body."""

from __future__ import annotations

import re
from typing import NamedTuple

from dsh_acp.text.encoding import Json
from dsh_acp.text.excerpts import first_line
from dsh_acp.text.yaml_data import from_yaml
from dsh_acp.workspace.project import Unusable

LONGEST_NAME = 64
LONGEST_SUMMARY = 500  # characters of a description, and of `whenToUse`
SWITCH = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


class Skill(NamedTuple):
    name: str
    path: str
    description: str
    when_to_use: str
    hint: str
    for_model: bool
    for_user: bool
    body: str


def parse_skill(text: str, path: str, default_name: str) -> Skill:
    if not (start := re.match(r"\s*---[^\S\n]*\n", text)):
        raise Unusable("must start with a line `---`, followed by its name and description")
    if not (end := re.compile(r"(?m)^---[^\S\n]*$").search(text, start.end())):
        raise Unusable("has no second line `---` after its name and description")
    source = text[start.end() : end.start()].replace("\N{NO-BREAK SPACE}", " ")  # as in text from a web page
    try:
        head = from_yaml("\n" * start[0].count("\n") + source)  # so that errors name the file's lines
    except ValueError as error:
        advice = "; put text that holds `: ` in quotes" if "mapping values" in str(error) else ""
        raise Unusable(f"has bad YAML ({error}){advice}") from None
    if not isinstance(head, dict):
        raise Unusable("must have lines such as `description: …` between its two lines `---`")
    fields = {_plain(str(key)): value for key, value in head.items()}
    name, description = _text(fields, "name") or default_name, _text(fields, "description")
    if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name) or len(name) > LONGEST_NAME:
        raise Unusable(f"has the name {name!r}; use kebab-case, as in release-notes, up to {LONGEST_NAME} characters")
    if not description:
        raise Unusable("has no description")
    hint = fields.get(_plain("argument-hint"))
    return Skill(
        name,
        path,
        description,
        _text(fields, "whenToUse"),
        hint if isinstance(hint, str) else "",
        for_model=not _switch(fields, "disable-model-invocation", default=False),
        for_user=_switch(fields, "user-invocable", default=True),
        body=text[end.end() :].strip(),
    )


def _plain(key: str) -> str:
    """Agents spell one key in several ways: `whenToUse`, `when_to_use`, `when-to-use`."""
    return re.sub(r"[-_\s]", "", key).lower()


def _text(fields: Json, key: str) -> str:
    value = fields.get(_plain(key))
    if isinstance(value, list | dict | bool):
        raise Unusable(f"must have text as its {key}; put it in quotes")
    return "" if value is None else first_line(" ".join(str(value).split()), LONGEST_SUMMARY)


def _switch(fields: Json, key: str, *, default: bool) -> bool:
    value = fields.get(_plain(key))
    if (meaning := default if value is None else SWITCH.get(str(value).strip().lower())) is None:
        raise Unusable(f"must have true or false as its {key}")
    return meaning

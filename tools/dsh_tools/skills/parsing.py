"""Reads a skill's file as people write it: a head between two `---` lines, every key optional, and then its body."""

from __future__ import annotations

import re
from typing import NamedTuple

from dsh_acp.text.encoding import Json
from dsh_acp.text.excerpts import first_line
from dsh_acp.text.yaml_data import from_yaml
from dsh_acp.workspace.project import Unusable

LONGEST_NAME = 64
LONGEST_SUMMARY = 1536  # characters of a description, and of `whenToUse`
SWITCH = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


class Skill(NamedTuple):
    """Holds a set of instructions, and says who may load it."""

    name: str
    path: str
    description: str
    when_to_use: str
    hint: str
    for_model: bool
    for_user: bool
    body: str
    argument_names: tuple[str, ...] = ()


def parse_skill(text: str, path: str, default_name: str) -> Skill:
    head, body = _split(text)
    fields = _read_head(head.replace("\N{NO-BREAK SPACE}", " "))  # as in text from a web page
    description = _text(fields, "description") or _first_paragraph(body)
    if not description:
        raise Unusable("has neither a description nor a body")
    return Skill(
        _name(_text(fields, "name"), default_name),
        path,
        description,
        _text(fields, "whenToUse"),
        _text(fields, "argument-hint"),
        for_model=not _switch(fields, "disable-model-invocation", default=False),
        for_user=_switch(fields, "user-invocable", default=True),
        body=body,
        argument_names=tuple(re.findall(r"[\w-]+", _text(fields, "arguments"))),
    )


def _split(text: str) -> tuple[str, str]:
    if not (start := re.match(r"\s*---[^\S\n]*\n", text)):
        return "", text.strip()
    if not (end := re.compile(r"(?m)^---[^\S\n]*$").search(text, start.end())):
        raise Unusable("has no second line `---` after its name and description")
    return text[start.end() : end.start()], text[end.end() :].strip()


def _read_head(head: str) -> Json:
    """Each value is what YAML makes of it or, where that is no plain text, what stands after its key."""
    written = _as_written(head)
    try:
        parsed = from_yaml(head)
    except ValueError:
        parsed = None
    if not isinstance(parsed, dict):
        return {key: _unquoted(value) for key, value in written.items()}
    texts = {_plain(str(key)): value for key, value in parsed.items() if isinstance(value, str | bool | None)}
    if re.match(r"[^\"'|>].* #\S", written.get("description", "")):  # as in "Fixes issue #12", which is no comment
        texts.pop("description", None)
    return written | texts


def _as_written(head: str) -> dict[str, str]:
    """Split a head at the keys that are indented as the first is."""
    keys = list(re.finditer(r"""(?m)^([ \t]*)["']?(\w[\w -]{0,60})["']?[:\uff1a]""", head))
    keys = [key for key in keys if key[1] == keys[0][1]]
    ends = [key.start() for key in keys[1:]] + [len(head)]
    values = {_plain(key[2]): head[key.end() : end] for key, end in zip(keys, ends, strict=False)}
    return {key: re.sub(r"(?m)\n#.*", "", value).strip() for key, value in values.items()}


def _unquoted(value: str) -> str:
    if len(value) > 1 and value[0] + value[-1] in ('""', "''", "“”"):
        return value[1:-1]
    return re.sub(r"^[|>][+-]?\s*\n|\s+# .*$", "", value)


def _first_paragraph(body: str) -> str:
    paragraphs = re.split(r"\n\s*\n", re.sub(r"(?m)^#+ .*", "", body).strip() or body.lstrip("# "), maxsplit=1)
    return _summary(paragraphs[0])


def _name(given: str, default: str) -> str:
    """A name that cannot be a command, such as `PDF Tools`, is only a label. The folder then names the skill."""
    if re.fullmatch(rf"[\w.:-]{{1,{LONGEST_NAME}}}", given):
        return given.lower()
    return "-".join(default.split())[:LONGEST_NAME]


def _summary(text: str) -> str:
    return first_line(" ".join(text.split()), LONGEST_SUMMARY)


def _plain(key: str) -> str:
    """Agents spell one key in several ways: `whenToUse`, `when_to_use`, `when-to-use`."""
    return re.sub(r"[-_\s]", "", key).lower()


def _text(fields: Json, key: str) -> str:
    value = fields.get(_plain(key))
    return "" if value is None else _summary(str(value))


def _switch(fields: Json, key: str, *, default: bool) -> bool:
    value = fields.get(_plain(key))
    if (meaning := default if value in (None, "") else SWITCH.get(str(value).strip().lower())) is None:
        raise Unusable(f"must have true or false as its {key}")
    return meaning

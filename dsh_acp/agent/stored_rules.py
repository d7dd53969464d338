"""Keeps the user's permission rules in `$DSH_HOME/permissions.json`: those for all projects, and each project's."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from dsh_acp.errors import UsageError
from dsh_acp.home import changing_json, read_json
from dsh_acp.text.encoding import Json

from .rules import VERDICTS, Rule, Verdict, parse_rule

FILE = "permissions.json"


def stored_rules(home: Path) -> Json:
    """Return the lists `allow`, `ask` and `deny`, and the same by root under `projects`. Any may be absent."""
    return _checked(read_json(home / FILE), home)


def store_rules(home: Path, verdict: Verdict, texts: Sequence[str], project: str | None = None) -> None:
    """Add the rules that are not there yet, for the project at this root or else for all."""
    for text in texts:
        parse_rule(text, verdict)
    with changing_json(home / FILE) as stored:
        section = _section(_checked(stored, home), project)
        section[verdict] = list(dict.fromkeys([*section.get(verdict, ()), *texts]))


def remove_rule(home: Path, rule: Rule, project: str | None = None) -> None:
    with changing_json(home / FILE) as stored:
        section = _section(_checked(stored, home), project)
        section[rule.verdict] = [text for text in section.get(rule.verdict, ()) if text.split() != rule.text.split()]
        if project and not any(section.values()):
            del stored["projects"][project]


def _section(stored: Json, project: str | None) -> Json:
    section: Json = stored.setdefault("projects", {}).setdefault(project, {}) if project else stored
    return section


def _checked(stored: Json, home: Path) -> Json:
    projects = stored.get("projects", {})
    rest = {key: value for key, value in stored.items() if key != "projects"}
    if not isinstance(projects, dict) or not all(isinstance(each, dict) for each in projects.values()):
        raise UsageError(f'{home / FILE}: projects must be like {{"/path": {{"allow": ["git status"]}}}}.')
    for section in (rest, *projects.values()):
        for key, texts in section.items():
            if key not in VERDICTS:
                raise UsageError(f"{home / FILE} has the key {key!r}. Rules go under allow, ask and deny.")
            if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
                raise UsageError(f'{home / FILE}: {key} must be a list of rules, such as ["git status"].')
    return stored

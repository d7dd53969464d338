"""Reads a rule as people write it, here or for another agent."""

from __future__ import annotations

import re
import shlex

from dsh_acp.errors import UsageError

from .syntax import Words

EVERY_COMMAND = ("*",)
_FOR_THE_SHELL = r"(?is)(?:bash|shell|shelltool|run_shell_command)\s*\((.*)\)"
_FOR_ANOTHER_TOOL = (
    r"(?s)[\w-]+\(.*\)|mcp__\S*|Read|Edit|Write|Glob|Grep|WebFetch|WebSearch|Task|NotebookEdit|web_fetch|web_search"
)


def parse_rule(text: str) -> Words:
    """A rule is a prefix, so a trailing `*` or `:*`, which other agents want, changes nothing."""
    wrapped = re.fullmatch(_FOR_THE_SHELL, text.strip())
    command = (wrapped[1] if wrapped else text).strip()
    if text.strip() == "Bash" or (wrapped and command in ("", "*", ":*")):
        return EVERY_COMMAND
    try:
        words = tuple(shlex.split(re.sub(r"[ :]\*$", "", command).replace("\N{NO-BREAK SPACE}", " ")))
    except ValueError:
        words = ()
    if not words or words[0].startswith("*") or any(re.fullmatch(r"[|&<>]+|.*;", word) for word in words):
        raise UsageError(f"{text!r} cannot be a rule. Give the first words of one command, such as 'git status'.")
    return words


def why_idle(text: str, *, allows: bool) -> str:
    """Say why a rule can match no command, if that is so."""
    if re.fullmatch(_FOR_ANOTHER_TOOL, text.strip()) and not re.fullmatch(_FOR_THE_SHELL, text.strip()):
        return "rules are for shell commands, and it names another tool"
    words = parse_rule(text)
    if re.match(r"\w+=", words[0]):
        return "it starts with a variable; start it with the program"
    if "(" in words[0]:
        return "its parenthesis is not closed"
    if allows and "*" in words[0]:
        return "an allow rule must name its program"
    if allows and "(" in text and any("*" in word for word in words):  # a plain rule may mean the shell's own `*`
        return "`*` in an allow rule is no wildcard but at its end, after a space"
    return ""

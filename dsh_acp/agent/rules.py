"""Reads permission rules as people write them, here or for another agent. The row `permission` applies them."""

from __future__ import annotations

import math
import re
import shlex
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from dsh_acp.errors import UsageError
from dsh_acp.kernel import Key, Registry

from .tool_names import CLAUDE_TOOLS, our_names

Verdict = Literal["deny", "ask", "allow"]
VERDICTS: tuple[Verdict, ...] = ("deny", "ask", "allow")  # the first that has a matching rule decides
MAX_RULE = 4000  # characters
MAX_ALTERNATIVES = 100  # that the lists in braces of one path make
READING = "ReadOnlyCommands"  # the rule for all sandboxed commands that only read

_SHELLS = ("bash", "shell", "shelltool", "run_shell_command")
_READERS = ("read", "read_image", "glob", "grep")
_WRITERS = ("edit", "write", "apply_patch")
_MAIN_ARGUMENT = {"subagent": "agent", "skill": "name"}


class Rule(NamedTuple):
    """Holds one rule. Which of its fields are set says what it is about."""

    verdict: Verdict
    text: str  # as it was written
    words: tuple[str, ...] = ()  # the first words of a command
    command: str = ""  # a whole command, in which `*` stands for any text
    unconfined: bool = False  # it also allows the command where there is no sandbox
    reading: bool = False  # commands that only read
    reads: str = ""  # a pattern of paths
    edits: str = ""
    host: str = ""
    tools: tuple[str, ...] = ()  # names, in which `*` stands for any text
    argument: tuple[str, str] | None = None  # narrows `tools` to calls with this value of one parameter


class RuleSet(NamedTuple):
    """Holds the rules from one place. Registered within a main session's scope, they cover it and its subagents."""

    name: str  # where they come from, for the user
    rules: Sequence[Rule]


RULES = Key[Registry[RuleSet]]("permission-rules", "The permission rules that plugins add.")


class IdleRule(UsageError):
    """A rule is well formed, but can match nothing."""

    def __init__(self, verdict: Verdict, text: str, why: str) -> None:
        super().__init__(f"The {verdict} rule `{text}` matches nothing, since {why}.")


@lru_cache(maxsize=4096)  # stored rules are read again for each call
def parse_rule(text: str, verdict: Verdict) -> Rule:
    """Read one rule, or raise a `UsageError` that says what is wrong with it."""
    text = text.replace("\N{NO-BREAK SPACE}", " ").strip()
    rule = Rule(verdict, text)
    if len(text) > MAX_RULE or "\0" in text:
        raise UsageError(f"{text[:40]!r} cannot be a rule: one has at most {MAX_RULE:,} characters, and no NUL.")
    if re.match(r"[\w-]+(\([^()]*\))?\s*,\s*([A-Z]|mcp__)[\w-]+(\(|,|$)", text):
        raise UsageError(f"{text!r} is a list of rules. Give each on its own.")
    if wrapped := re.fullmatch(r"(?s)([\w*-]+)\s*\((.*)\)", text):
        return _with_specifier(rule, wrapped[1], wrapped[2].strip())
    if re.match(r"[\w-]+\(", text):
        raise IdleRule(verdict, text, "its parenthesis is not closed")
    if (bare := re.sub(r"[ :]\*$", "", text)) != text and bare in CLAUDE_TOOLS:
        raise IdleRule(verdict, text, f"a whole tool is written `{bare}`")
    if text in CLAUDE_TOOLS or text in ("bash", READING) or re.fullmatch(r"(?i)mcp__\S+", text):
        return _with_specifier(rule, text, "")
    rule = _for_command(rule, text)
    return rule._replace(tools=(text,)) if re.fullmatch(r"[\w-]+", text) else rule  # one word may name either


def _with_specifier(rule: Rule, name: str, specifier: str) -> Rule:
    """Read `Name(specifier)`."""
    name = next((each for each in CLAUDE_TOOLS if each.lower() == name.lower()), name)
    tools = our_names(name)
    if specifier in ("*", ":*"):
        specifier = ""
    if name.lower() in _SHELLS or name == "Unsandboxed":
        return _for_shell(rule._replace(unconfined=name == "Unsandboxed"), specifier)
    if name == READING:
        if rule.verdict != "allow":
            raise IdleRule(rule.verdict, rule.text, "it can only allow")
        return rule._replace(reading=True)
    if name == "Tool" and specifier:
        return rule._replace(tools=(specifier,))
    if not specifier:
        return _for_whole_tool(rule, name)
    if tools[0] in _READERS:
        return rule._replace(reads=_checked_path(rule, specifier))
    if tools[0] in _WRITERS:
        return rule._replace(edits=_checked_path(rule, specifier))
    if tools[0] == "web_fetch":
        return rule._replace(host=_checked_host(rule, specifier))
    if tools[0] in _MAIN_ARGUMENT:
        value = re.sub(r"[ :]\*$", "", specifier).removeprefix("/")
        named = re.fullmatch(r"(model|subagent_type|agent):(.+)", specifier)
        parameter = "model" if named and named[1] == "model" else _MAIN_ARGUMENT[tools[0]]
        return rule._replace(tools=tools, argument=(parameter, named[2] if named else value))
    if named := re.fullmatch(r"(?s)(\w+)\s*:\s*(.+)", specifier):
        return _for_whole_tool(rule, name)._replace(argument=(named[1], named[2]))
    raise IdleRule(rule.verdict, rule.text, f"{name} takes no such text in parentheses")


def _for_whole_tool(rule: Rule, name: str) -> Rule:
    """An allow rule reaches beyond the workspace only if it names a path."""
    if name == "NotebookEdit":
        return rule._replace(edits="*.ipynb")
    if name in ("Edit", "MultiEdit"):
        return rule._replace(edits="**" if rule.verdict == "allow" else "//**")
    if name == "Read" and rule.verdict != "allow":
        return rule._replace(reads="//**")
    if name.lower().startswith("mcp__"):
        return rule._replace(tools=(re.sub(r"[^A-Za-z0-9_*-]", "_", name),))
    return rule._replace(tools=our_names(name))


def _for_shell(rule: Rule, command: str) -> Rule:
    """As in Claude Code, `Bash(make)` allows that command alone. A deny rule is a prefix either way."""
    if not command:
        return rule._replace(words=("*",), command="*")
    is_prefix = re.search(r"[ :]\*$", command) and command.count("*") == 1
    if rule.verdict != "allow" or is_prefix:
        return _for_command(rule, command, wrapped=True)
    if "*" in command.split()[0].rstrip("*") or command.startswith("*"):
        raise IdleRule(rule.verdict, rule.text, "an allow rule must name its program")
    return rule._replace(command=re.sub(r":\*$", " *", command))


def _for_command(rule: Rule, command: str, *, wrapped: bool = False) -> Rule:
    """Read the first words of a command. A trailing `*` or `:*`, which other agents want, changes nothing."""
    try:
        words = tuple(shlex.split(re.sub(r"[ :]\*$", "", command)))
    except ValueError:
        words = ()
    is_chain = any(re.fullmatch(r"[|&<>]+|.*;", word) for word in words)
    if wrapped and rule.verdict != "allow" and (is_chain or not words or re.match(r"\*|\w+=", words[0])):
        return rule._replace(command=re.sub(r" ?:\*$| \*$", "*", command))  # such as `Bash(curl * | sh)`
    if not words or words[0].startswith("*") or is_chain:
        raise UsageError(f"{rule.text!r} cannot be a rule. Give the first words of one command, such as 'git status'.")
    if rule.verdict != "allow" and re.match(r"\w+=", words[0]):
        raise IdleRule(rule.verdict, rule.text, "it starts with a variable; start it with the program")
    if rule.verdict == "allow" and "*" in words[0]:
        raise IdleRule(rule.verdict, rule.text, "an allow rule must name its program")
    return rule._replace(words=words)


def _checked_path(rule: Rule, pattern: str) -> str:
    pattern = re.sub(r"""^(["'])(.+)\1$""", r"\2", pattern)
    if pattern.startswith("!"):
        raise IdleRule(rule.verdict, rule.text, "a path cannot be negated")
    if re.match(r"[A-Za-z]:[\\/]|\.\\", pattern):
        raise IdleRule(rule.verdict, rule.text, "its path is written as on Windows")
    if math.prod(each.count(",") + 1 for each in re.findall(r"\{[^{}]*\}", pattern)) > MAX_ALTERNATIVES:
        raise UsageError(f"{rule.text!r} cannot be a rule: its braces make over {MAX_ALTERNATIVES} paths.")
    return pattern


def _checked_host(rule: Rule, specifier: str) -> str:
    host = re.sub(r"^domain:\s*", "", specifier.lower())
    host = re.sub(r"^https?://", "", host).rstrip("/.")
    if not re.fullmatch(r"\*|(\*\.)?[\w-]+(\.[\w-]+)*(:\d+)?|\[[0-9a-f:.]+\](:\d+)?", host):
        raise IdleRule(rule.verdict, rule.text, "it must name a host, as in `WebFetch(domain:example.com)`")
    return host

"""Says which of a session's rules cover a call, a path or a host."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from dsh_acp.agent.rules import VERDICTS, Rule, Verdict
from dsh_acp.agent.tools import Call
from dsh_acp.seams.documents import Location, Workspace

from ..command_rules.denying import denied_by, files_read_by, has_shape
from .paths import PathPattern


class Rulebook:
    """Holds the rules that count for one call."""

    def __init__(self, rules: Sequence[Rule], workspace: Workspace, project_root: str) -> None:
        self._rules = rules
        self._patterns = {
            rule: PathPattern(rule.reads or rule.edits, workspace, project_root, wide=rule.verdict != "allow")
            for rule in rules
            if rule.reads or rule.edits
        }

    def of(self, verdict: Verdict) -> list[Rule]:
        return [rule for rule in self._rules if rule.verdict == verdict]

    def against(self, call: Call, verdict: Verdict) -> Rule | None:
        """Find a `deny` or `ask` rule that covers any part of what a call does."""
        intent = call.intent
        changed = [change.before.location for change in intent.changes]
        read = [*intent.reads, *changed]  # a change shows the text, too
        command = intent.runs.text if intent.runs and intent.runs.language == "bash" else ""
        rules = self.of(verdict)
        if command and any(rule.reads for rule in rules):
            read += [locate(call, word) for word in files_read_by(command)]
        words = denied_by([rule.words for rule in rules if rule.words], command) if command else None
        for rule in rules:
            covered = (
                _names_tool(rule, call)
                or (rule.reads and self._covers_any(rule, read))
                or (rule.edits and self._covers_any(rule, changed))
                or _names_host(rule, intent.host)
                or rule.words == words
                or (command and rule.command and has_shape(rule.command, command))
            )
            if covered:
                return rule
        return None

    def allows_tool(self, call: Call) -> bool:
        return any(_names_tool(rule, call) for rule in self.of("allow"))

    def allows_change(self, real: str) -> bool:
        return any(rule.edits and self._patterns[rule].matches(real) for rule in self.of("allow"))

    def allowing_read(self, real: str) -> list[str]:
        """Return the patterns that allow reading a file. What may be changed may be read."""
        allowing = (
            rule for rule, pattern in self._patterns.items() if rule.verdict == "allow" and pattern.matches(real)
        )
        return [rule.reads or rule.edits for rule in allowing]

    def hides(self, path: str) -> bool:
        """Say whether a file must not be read in passing, as by a search of its folder."""
        return any(
            rule.reads and rule.verdict != "allow" and each.matches(path) for rule, each in self._patterns.items()
        )

    def verdict_on_host(self, host: str) -> Verdict | None:
        verdicts = {rule.verdict for rule in self._rules if _names_host(rule, host)}
        return next((verdict for verdict in VERDICTS if verdict in verdicts), None)

    def _covers_any(self, rule: Rule, locations: Iterable[Location]) -> bool:
        return any(self._patterns[rule].matches(path) for location in locations for path in location)


def locate(call: Call, word: str) -> Location:
    """Say where a word of the call's command leads, by its spelling alone."""
    workspace = call.agent.workspace
    folder = call.intent.runs.folder if call.intent.runs else ""
    path = posixpath.expanduser(re.sub(r"^\$(HOME|\{HOME\})/", "~/", word))
    spelled = posixpath.normpath(posixpath.join(workspace.cwd, folder, path))
    return Location(spelled, posixpath.normpath(posixpath.join(workspace.real_roots[0], workspace.shorten(spelled))))


def _names_tool(rule: Rule, call: Call) -> bool:
    name = call.tool.name
    patterns = [*rule.tools, *(f"{each}__*" for each in rule.tools if re.fullmatch(r"mcp__(?!.*__).+", each))]
    if rule.verdict != "allow":
        name = name.lower()
        patterns = [pattern.lower() for pattern in patterns]
    if not any(fnmatchcase(name, pattern) for pattern in patterns):
        return False
    if rule.argument is None:
        return True
    parameter, wanted = rule.argument
    value = call.arguments.get(parameter)
    given = value if isinstance(value, str) else json.dumps(value)
    return fnmatchcase(given.strip().lower(), wanted.lower())


def _names_host(rule: Rule, host: str) -> bool:
    """`host` comes with its port, which a rule may leave out."""
    if not (rule.host and host):
        return False
    pattern = rule.host.replace("[", "[[]")
    return fnmatchcase(host, pattern) or fnmatchcase(host.rpartition(":")[0], pattern)

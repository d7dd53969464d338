"""Keeps what the user has allowed for the rest of a session, and takes it back."""

from __future__ import annotations

import shlex

from dsh_acp.seams.approval import FOR_PROJECT
from dsh_acp.session.events import ApprovalDecided, Grant, GrantRevoked
from dsh_acp.session.log import Event, TypedFold

from .agent import Agent
from .rules import READING

READING_GRANT = "commands that only read"


class Grants(TypedFold, reads=[ApprovalDecided, GrantRevoked]):
    """Folds the answers of `always`, less those that were taken back."""

    def __init__(self) -> None:
        self.edits = False
        self.tools: set[str] = set()
        self.commands: set[tuple[str, ...]] = set()
        self.unconfined: set[tuple[str, ...]] = set()  # allowed in the knowledge that there is no sandbox
        self.rules: set[str] = set()

    def apply(self, event: Event) -> None:
        match event.payload:
            case ApprovalDecided(rule=rule, offer=offer) if rule and offer != FOR_PROJECT:
                self.edits |= rule.get("edits", False)
                self.tools.update(rule.get("tools", ()))
                self.commands.update(map(tuple, rule.get("commands", ())))
                self.unconfined.update(map(tuple, rule.get("unconfined", ())))
                self.rules.update(rule.get("rules", ()))
            case GrantRevoked(rule=rule):
                self.edits &= not rule.get("edits", False)
                self.tools.difference_update(rule.get("tools", ()))
                self.commands.difference_update(map(tuple, rule.get("commands", ())))
                self.unconfined.difference_update(map(tuple, rule.get("unconfined", ())))
                self.rules.difference_update(rule.get("rules", ()))

    def by_name(self) -> dict[str, Grant]:
        """List each grant on its own, under a name in Markdown."""
        named = {"edits": Grant(edits=True)} if self.edits else {}
        for words in sorted(self.commands | self.unconfined):
            named[f"`{shlex.join(words)}`"] = Grant(
                commands=[list(words)] if words in self.commands else [],
                unconfined=[list(words)] if words in self.unconfined else [],
            )
        for text in sorted(self.rules):
            named[READING_GRANT if text == READING else f"`{text}`"] = Grant(rules=[text])
        return named | {f"the tool `{tool}`": Grant(tools=[tool]) for tool in sorted(self.tools)}


def rules_of(grant: Grant) -> list[str]:
    """Spell a grant as permission rules."""
    return [
        *(["Edit"] if grant.get("edits") else []),
        *(f"Bash({shlex.join(words)}:*)" for words in grant.get("commands", ())),
        *(f"Unsandboxed({shlex.join(words)}:*)" for words in grant.get("unconfined", ())),
        *(f"Tool({name})" for name in grant.get("tools", ())),
        *grant.get("rules", ()),
    ]


def grants_of(agent: Agent) -> Grants:
    """Return the main session's, which cover its subagents."""
    return agent.root.session.fold(Grants)


def revoke(agent: Agent, name: str) -> None:
    """Take back one grant. One that is gone already, as after a double click, is no error."""
    if rule := grants_of(agent).by_name().get(name):
        agent.root.session.log(GrantRevoked(rule=rule))


def describe_mode(agent: Agent) -> str:
    """Say what the mode does, with the grants that are exceptions to it."""
    mode = agent.mode
    names = grants_of(agent).by_name()
    if not names or mode.edits == "refused" or not mode.confined:
        return mode.description
    return f"Allowed for this session, until /revoke: {', '.join(names)}. Apart from that: {mode.description}"

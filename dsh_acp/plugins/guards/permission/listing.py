"""Answers `/permissions`."""

from __future__ import annotations

import shlex

from dsh_acp.agent.agent import Agent
from dsh_acp.agent.rules import Rule
from dsh_acp.errors import DshError

from .needs import as_code
from .sources import Source, Sources

HOW_TO_REMOVE = "`/permissions remove` takes a rule, or its number."


async def show_or_remove(sources: Sources, agent: Agent, argument: str) -> str:
    verb, _, wanted = argument.partition(" ")
    try:
        rules = [(source, rule) for source in await sources.of(agent) for rule in source.rules]
        if not argument:
            return _listing(agent, rules)
        if verb.lower() not in ("remove", "rm") or not wanted.strip():
            return f"`/permissions` shows the rules. {HOW_TO_REMOVE}"
        if agent.parent:
            return "Only the user can remove a rule."
        return _remove(rules, wanted.strip().strip("`"))
    except DshError as error:
        return str(error)


def _listing(agent: Agent, rules: list[tuple[Source, Rule]]) -> str:
    lines = [f"The mode is `{agent.mode.id}`. {agent.mode.description}"]
    heading = None
    for number, (source, rule) in enumerate(rules, 1):
        if source is not heading:
            heading = source
            lines += ["", f"**{source.name}**", ""]
        lines.append(f"{number}. {rule.verdict} {as_code(rule.text)}")
    return "\n".join([*lines, "", HOW_TO_REMOVE if rules else "There are no rules beyond that."])


def _remove(rules: list[tuple[Source, Rule]], wanted: str) -> str:
    lines = []
    for number, (source, rule) in enumerate(rules, 1):
        if wanted not in (str(number), rule.text, shlex.join(rule.words), *rule.tools):
            continue
        named = f"{rule.verdict} {as_code(rule.text)}"
        if source.remove:
            source.remove(rule)
            lines.append(f"- Removed {named}. {source.name} had it.")
        else:
            lines.append(f"- Kept {named}. Remove it where it is written: {source.name}.")
    return "\n".join(lines) or f"There is no rule {as_code(wanted)}. `/permissions` shows them."

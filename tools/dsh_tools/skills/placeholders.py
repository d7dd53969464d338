"""Fills in the placeholders that skills written for other agents have."""

from __future__ import annotations

import posixpath
import re

from dsh_acp.agent.agent import Agent

from .parsing import Skill

FROM_THE_REQUEST = "(what the user's request names)"
_PLACEHOLDER = r"\$(?:\{(\w+)\}|ARGUMENTS\[(\d{1,3})\]|(\d)(?!\w|[.,]\d)|([A-Za-z_]\w*))"
_WORD = r""""([^"]*)"|'([^']*)'|(\S+)"""


def fill_in(skill: Skill, agent: Agent, arguments: str | None) -> tuple[str, str]:
    """Return the body, and the arguments unless it holds them all. They are None if the model loads the skill.

    A placeholder with no value stays, since `$1` may as well belong to a script.
    """
    words = ["".join(groups) for groups in re.findall(_WORD, arguments or "")]
    values = {
        **dict(zip(skill.argument_names, words, strict=False)),
        **{str(position): word for position, word in enumerate(words)},
        "ARGUMENTS": FROM_THE_REQUEST if arguments is None else arguments,
        "CLAUDE_SKILL_DIR": posixpath.dirname(skill.path),
        "CLAUDE_PROJECT_DIR": agent.settings.get("projectRoot") or agent.workspace.cwd,
        "CLAUDE_SESSION_ID": agent.id,
    }
    used = set()

    def value_of(placeholder: re.Match[str]) -> str:
        name = "".join(placeholder.groups(""))
        used.add(name)
        return str(values.get(name, placeholder[0]))

    body = re.sub(_PLACEHOLDER, value_of, skill.body)
    return body, "" if "ARGUMENTS" in used else arguments or ""

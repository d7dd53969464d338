"""Finds the skills that the model may still be following, so that a shorter history keeps them."""

from __future__ import annotations

import re
from collections.abc import Sequence

from dsh_acp.session.messages import Message, estimate_tokens

_SKILL = r'(?ms)^<skill name="([^"\n]+)" file="[^\n]*">\n.*?\n</skill>$'


def skills_in_use(messages: Sequence[Message], max_tokens: int) -> list[str]:
    """Return the text of those loaded last, as far as they fit: by the tool, by a command, or kept by a summary."""
    skills: dict[str, str] = {}
    for message in reversed(messages):
        if message.role == "user" or (message.answers and message.answers.name.lower() == "skill"):
            for found in reversed(list(re.finditer(_SKILL, message.text))):
                if found[1] not in skills and (size := estimate_tokens(found[0])) <= max_tokens:
                    skills[found[1]] = found[0]
                    max_tokens -= size
    return list(reversed(skills.values()))

"""Turns a server's prompts into slash commands."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from dsh_acp.agent.agent import Agent
from dsh_acp.agent.commands import Command
from dsh_acp.agent.inbox import Input
from dsh_acp.errors import ToolError
from dsh_acp.text.encoding import Json
from dsh_acp.text.excerpts import first_line

if TYPE_CHECKING:
    from .server import Server

WORD = r"""(?:([\w-]+)=)?(?:"([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+))"""


def prompt_command(server: Server, prompt: Json) -> Command:
    name = re.sub(r"[^\w.-]", "_", f"mcp__{server.name}__{prompt['name']}").lower()
    parameters = {each["name"]: bool(each.get("required")) for each in prompt.get("arguments", ())}
    hint = " ".join(each if required else f"[{each}]" for each, required in parameters.items())

    async def run(agent: Agent, typed: str) -> str | Input:
        arguments = _arguments(list(parameters), typed)
        if missing := [each for each, required in parameters.items() if required and each not in arguments]:
            return f"This prompt needs {', '.join(missing)}. Type `/{name} {hint}`."
        try:
            content = await server.use(None, lambda connection: connection.prompt(prompt["name"], arguments))
        except ToolError as error:
            return f"The server {server.name} did not give the prompt. {error}"
        remark = Input.of(typed).content if typed and not parameters else []
        return Input([*content, *remark]) if content else f"The server {server.name} gave an empty prompt."

    description = prompt.get("description") or prompt.get("title") or f"A prompt of {server.name}"
    return Command(name, first_line(description, 200), run, hint)


def _arguments(names: list[str], typed: str) -> dict[str, str]:
    """Read `name=value`, and give the other words to the other names in order. The last takes all that is left."""
    arguments = {}
    words = []
    for word in re.finditer(WORD, typed):
        value = word[2] or word[3] or word[4] or ""
        if word[1] in names:
            arguments[word[1]] = value
        else:
            words.append((word[0] if word[1] else value, word.start()))
    left = [name for name in names if name not in arguments]
    by_place = {name: value for name, (value, _) in zip(left, words, strict=False)}
    if left and len(words) > len(left):
        rest = words[len(left) - 1 :]
        by_place[left[-1]] = " ".join(value for value, _ in rest) if arguments else typed[rest[0][1] :]
    return arguments | by_place

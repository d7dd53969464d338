"""Slash commands."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from dsh_acp.kernel import Context, Key, Next, Registry, plugin
from dsh_acp.session.events import CommandOutput, CommandRun

from . import order
from .agent import Agent
from .events import PRE_STEP, Step
from .inbox import Input


class Command(NamedTuple):
    """Defines a slash command.

    `run` gets the text after the name. It returns Markdown for the user, or an `Input` for the model.
    """

    name: str
    description: str
    run: Callable[[Agent, str], Awaitable[str | Input]]
    hint: str = ""  # what to type after the name


COMMANDS = Key[Registry[Command]]("commands", "The slash commands that the user may type.")


def _find_command(agent: Agent, prompt: Input) -> tuple[Command, str] | None:
    """Return the command that a prompt names, with the text after its name."""
    typed = re.fullmatch(r"\s*/(\S+)(.*)", prompt.text, re.DOTALL)
    commands = agent.ctx.get(COMMANDS)
    if prompt.source != "user" or typed is None or commands is None:
        return None
    command = commands.find(typed[1].lower())
    return (command, typed[2].strip()) if command else None


async def run_command(step: Step, next: Next[Step, list[Input] | None]) -> list[Input] | None:
    agent = step.agent
    prompts = [each for each in step.inputs if each.source == "user"]
    if not prompts:
        return await next(step)
    newest = prompts[-1]
    # A command has a turn of its own, so an earlier one was left behind by a kill. It must not run by itself.
    inputs = [each for each in step.inputs if each is newest or not _find_command(agent, each)]
    found = _find_command(agent, newest)
    if found is None:
        return await next(step._replace(inputs=inputs))
    command, arguments = found
    agent.session.log(CommandRun(name=command.name, content=newest.content, queued=newest.queued))
    answer = await command.run(agent, arguments)
    if isinstance(answer, str):
        agent.session.log(CommandOutput(text=answer))
        return None
    attached = [block for block in newest.content if block["type"] != "text"]
    expanded = Input([*answer.content, *attached], "command")
    return await next(step._replace(inputs=[expanded if each is newest else each for each in inputs]))


@plugin()
def apply(ctx: Context) -> None:
    ctx.provide(COMMANDS, Registry("command"))
    ctx.on(PRE_STEP, run_command, order=order.PreStep.COMMAND)

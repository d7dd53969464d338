"""Slash commands."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from dsh_acp.kernel import Context, Key, Next, Registry, plugin

from .agent import Agent
from .events import PRE_STEP, Step
from .inbox import Input


class Command(NamedTuple):
    """`run` gets the text after the name. It returns Markdown for the user, or an `Input` for the model."""

    name: str
    description: str
    run: Callable[[Agent, str], Awaitable[str | Input]]
    hint: str = ""  # what to type after the name


COMMANDS = Key[Registry[Command]]("commands", "The slash commands that the user may type.")


@plugin()
def apply(ctx: Context) -> None:
    async def run_command(step: Step, next: Next[Step, list[Input] | None]) -> list[Input] | None:
        agent = step.agent
        typed = step.inputs[0] if step.inputs and step.inputs[0].source == "user" else None
        word, *rest = (typed.text.split(maxsplit=1) if typed else None) or [""]
        command = ctx.within(agent.scope)[COMMANDS].find(word[1:].lower()) if word.startswith("/") else None
        if typed is None or command is None:
            return await next(step)
        agent.session.append("command/run", name=command.name, content=typed.content)
        answer = await command.run(agent, "".join(rest).strip())
        if isinstance(answer, str):
            agent.session.append("command/output", text=answer)
            return None
        attached = [block for block in typed.content if block["type"] != "text"]
        return await next(step._replace(inputs=[Input([*answer.content, *attached], "command")]))

    ctx.provide(COMMANDS, Registry("command"))
    ctx.on(PRE_STEP, run_command, order=-100)

"""Skills: the model is told of them and loads one with `skill`, and the user invokes one as a command."""

from __future__ import annotations

import anyio

from dsh_acp.agent import order
from dsh_acp.agent.agent import Agent
from dsh_acp.agent.commands import COMMANDS, Command
from dsh_acp.agent.events import FREE_TO_READ, OPENED, PRE_STEP, Step
from dsh_acp.agent.inbox import Input
from dsh_acp.agent.per_agent import PerAgent
from dsh_acp.agent.prompt import BRIEFINGS, Briefing
from dsh_acp.agent.tools import TOOLS, Call, Intent, tool
from dsh_acp.errors import ToolError
from dsh_acp.home import HOME
from dsh_acp.kernel import Context, Effect, Next, plugin
from dsh_acp.seams.fs import FS
from dsh_acp.session.history import History
from dsh_acp.text.excerpts import first_line
from dsh_acp.workspace.project import Revision

from .catalogue import Catalogue
from .parsing import Skill
from .placeholders import fill_in

POLL = 2  # seconds; editors refuse a command that they were not told of, so a prompt is too late to look


class Skills:
    """Keeps the catalogue of an agent fresh, and its commands in step with it."""

    def __init__(self, ctx: Context, catalogue: Catalogue) -> None:
        self._ctx, self.catalogue = ctx, catalogue
        self._revision = 0
        self._commands: dict[Skill, Effect] = {}

    async def refresh(self) -> None:
        await self.catalogue.scan()
        wanted = [each for each in self.catalogue.skills.values() if each.for_user]
        for gone in self._commands.keys() - set(wanted):
            await self._commands.pop(gone).dispose()
        if commands := self._ctx.get(COMMANDS):
            for each in wanted:
                names = (name for name in (each.name, f"skill-{each.name}") if not commands.find(name))  # `/undo` stays
                if each not in self._commands and (name := next(names, None)):
                    self._commands[each] = commands.register(_command(name, each))

    async def before_step(self, step: Step, next: Next[Step, list[Input] | None]) -> list[Input] | None:
        if self._revision != (revision := step.agent.session.fold(Revision).seq):
            await self.refresh()
            self._revision = revision
        return await next(step)

    async def watch(self) -> None:
        while True:
            await anyio.sleep(POLL)
            if (fs := self._ctx.get(FS)) and fs.local:
                await self.refresh()


def _command(name: str, skill: Skill) -> Command:
    async def run(agent: Agent, argument: str) -> Input:
        return Input.of(f"Follow this skill.\n{_shown(skill, agent, argument)}")

    return Command(name, skill.description, run, skill.hint or "details")


def _shown(skill: Skill, agent: Agent, arguments: str | None = None) -> str:
    body, unplaced = fill_in(skill, agent, arguments)
    return f'<skill name="{skill.name}" file="{skill.path}">\n{body}\n</skill>\n\n{unplaced}'.rstrip()


def _listed(skill: Skill) -> str:
    return f"- {skill.name}: {skill.description}" + (f" When to use: {skill.when_to_use}" if skill.when_to_use else "")


@plugin(inject=[TOOLS, BRIEFINGS, HOME], uses=[FS])
def apply(ctx: Context) -> None:
    of_agent = PerAgent[Skills](ctx, "skills")

    def for_model(agent: Agent) -> dict[str, Skill]:
        found = of_agent[agent].catalogue.skills if agent in of_agent else {}
        return {name: each for name, each in found.items() if each.for_model}

    async def attach(agent: Agent) -> None:
        own = ctx.within(agent.scope)
        inherited = of_agent.get(agent.root)
        skills = of_agent[agent] = inherited or Skills(own, Catalogue(own, agent))
        own.on(FREE_TO_READ, lambda path: skills.catalogue.holds(path) or None)
        if not inherited:
            own.on(PRE_STEP, skills.before_step, order=order.PreStep.DISCOVER)
            await skills.refresh()
            own.spawn("watch skills", skills.watch)

    async def describe(agent: Agent) -> str | None:
        if lines := "\n".join(map(_listed, for_model(agent).values())):
            return f"<skills>\nWhen a task fits one of these, load it with the skill tool first.\n{lines}\n</skills>"
        return "<skills>There are none now.</skills>" if "skills" in agent.session.fold(History).topics else None

    @tool(kind="read")
    async def skill(call: Call, name: str) -> str:
        """Load the instructions of a skill that is listed in <skills>. Paths in them start at its file's folder."""
        await of_agent[call.agent].refresh()
        known = for_model(call.agent)
        if found := known.get(name.strip().removeprefix("/").lower()):
            return _shown(found, call.agent)
        raise ToolError("SKILL_NOT_FOUND", f"You have no skill {name!r}. You have: {', '.join(known) or 'none'}.")

    @skill.intent
    async def _(name: str) -> Intent:
        return Intent(first_line(f"Load the skill {name}"))

    ctx[TOOLS].register(skill)
    ctx[BRIEFINGS].register(Briefing("skills", describe))
    ctx.on(OPENED, attach)

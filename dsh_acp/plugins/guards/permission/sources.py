"""Gathers the rules that hold for a session, from all the places that have some."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from dsh_acp.agent.agent import Agent
from dsh_acp.agent.grants import grants_of, revoke, rules_of
from dsh_acp.agent.rules import RULES, VERDICTS, IdleRule, Rule, Verdict, parse_rule
from dsh_acp.agent.stored_rules import FILE, remove_rule, store_rules, stored_rules
from dsh_acp.errors import UsageError
from dsh_acp.home import HOME
from dsh_acp.kernel import Context
from dsh_acp.seams.face import LAUNCH
from dsh_acp.seams.fs import FS
from dsh_acp.session.events import Grant
from dsh_acp.workspace.project import find_root

Texts = Mapping[Verdict, Sequence[str]]


class Source(NamedTuple):
    """Holds the rules from one place."""

    name: str
    rules: Sequence[Rule]
    remove: Callable[[Rule], object] | None = None
    from_answers: bool = False  # such rules allow nothing in a mode that changes nothing


class Sources:
    """Looks the rules up anew for each call, so that a change holds at once in every session."""

    def __init__(self, ctx: Context, row: Texts) -> None:
        self.ctx = ctx
        self._idle: list[str] = []
        launch = ctx.get(LAUNCH)
        flags = {verdict: launch.options.get(verdict) or () for verdict in VERDICTS} if launch else {}
        self._fixed = [
            Source("The command line", _parse_all(flags, self._idle)),
            Source("The row `permission` of a patch", _parse_all(row, self._idle)),
        ]

    async def of(self, agent: Agent) -> list[Source]:
        """List the places, the shortest-lived first. Raises `UsageError` if the stored rules cannot be read."""
        home = self.ctx[HOME]
        stored = stored_rules(home)
        sources = [self._session(agent.root)]
        if projects := stored.get("projects"):
            project = await self._project(agent)
            rules = _parse_all(projects.get(project, {}), [])
            sources.append(Source("This project", rules, partial(self._remove, project), from_answers=True))
        sources.append(Source(f"All projects, in {home / FILE}", _parse_all(stored, []), partial(self._remove, None)))
        registry = agent.root.ctx.get(RULES)
        added = [Source(each.name, each.rules) for each in registry.all()] if registry else []
        return [source for source in (*sources, *added, *self._fixed) if source.rules]

    async def allow_for_project(self, agent: Agent, grant: Grant) -> None:
        store_rules(self.ctx[HOME], "allow", rules_of(grant), await self._project(agent))

    def problems(self) -> list[str]:
        """Name the rules that match nothing, and what is wrong with the stored ones."""
        found = list(self._idle)
        try:
            stored = stored_rules(self.ctx[HOME])
            for section in (stored, *stored.get("projects", {}).values()):
                _parse_all(section, found)
        except UsageError as error:
            found.append(f"{error} No tool runs until {self.ctx[HOME] / FILE} is repaired.")
        return found

    def _session(self, agent: Agent) -> Source:
        grants = grants_of(agent).by_name()
        names = {parse_rule(text, "allow"): name for name, grant in grants.items() for text in rules_of(grant)}
        return Source("This session", list(names), lambda rule: revoke(agent, names[rule]), from_answers=True)

    async def _project(self, agent: Agent) -> str:
        """Name the project in the store. One of our worktrees counts as the checkout that it was made from."""
        fs = self.ctx[FS]
        main = agent.root
        cwd = (
            await fs.resolve(main.session.header["cwd"])
            if main.settings.get("worktree")
            else main.workspace.real_roots[0]
        )
        return ("" if fs.local else "remote:") + await find_root(fs, cwd)

    def _remove(self, project: str | None, rule: Rule) -> None:
        remove_rule(self.ctx[HOME], rule, project)


def _parse_all(texts: Texts | Mapping[str, Sequence[str]], idle: list[str]) -> list[Rule]:
    """Return the rules that can match, and note the others in `idle`."""
    rules = []
    for verdict in VERDICTS:
        for text in texts.get(verdict, ()):
            try:
                rules.append(parse_rule(text, verdict))
            except IdleRule as error:
                idle.append(str(error))
    return rules

"""Holds a plugin's state for each agent."""

from __future__ import annotations

from collections.abc import Iterator, MutableMapping
from typing import TypeVar

from dsh_acp.kernel import Context, Effect

from .agent import Agent

T = TypeVar("T")


class PerAgent(MutableMapping[Agent, T]):
    """Maps agents to values, and drops an entry when its agent closes or the plugin of `ctx` unloads."""

    def __init__(self, ctx: Context, label: str) -> None:
        self._ctx = ctx
        self._label = label
        self._values: dict[Agent, T] = {}
        self._effects: dict[Agent, Effect] = {}

    def __getitem__(self, agent: Agent) -> T:
        return self._values[agent]

    def __setitem__(self, agent: Agent, value: T) -> None:
        if agent not in self._effects:
            self._effects[agent] = self._ctx.within(agent.scope).effect(self._label, lambda: self.pop(agent))
        self._values[agent] = value

    def __delitem__(self, agent: Agent) -> None:
        del self._values[agent]
        self._effects.pop(agent).forget()

    def __iter__(self) -> Iterator[Agent]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

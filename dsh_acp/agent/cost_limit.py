"""Enforces a limit of cost, such as `--max-cost`."""

from __future__ import annotations

import time

from dsh_acp.agent.agent import Agent
from dsh_acp.agent.cost import Bill, Cost
from dsh_acp.agent.events import STEP, Step
from dsh_acp.agent.models import MODELS
from dsh_acp.errors import UsageError
from dsh_acp.kernel import Context, Effect, Next
from dsh_acp.session.charges import charges_in
from dsh_acp.session.events import StopReason, TurnLimited


class CostLimit:
    """Ends the turns of an agent and of its subagents before their next step, once this run has spent enough."""

    def __init__(self, agent: Agent, usd: float, name: str = "a cost limit") -> None:
        self.stopped = ""  # why, once it has ended a turn
        self._agent = agent
        self._usd = usd
        self._name = name
        self._bill = Bill()
        self._counted = len(agent.session.entries)  # the events before this seq are on the bill, or of earlier runs

    async def enforce(self, ctx: Context) -> Effect:
        if problem := await self._lacks_price(self._agent.model):
            raise UsageError(f"{problem} Set `price` in the model's entry, or leave out {self._name}.")
        return ctx.on(STEP, self._guard)

    async def _guard(self, step: Step, take_step: Next[Step, Step | StopReason]) -> Step | StopReason:
        if step.agent.root is self._agent:
            self.stopped = self.stopped or await self._is_spent() or await self._lacks_price(step.agent.model)
            if self.stopped:
                step.agent.session.log(TurnLimited(reason=self.stopped))
                return "max_turn_requests"
        return await take_step(step)

    async def _is_spent(self) -> str:
        self._bill.add(charges_in(self._agent.session, self._counted))
        self._counted = len(self._agent.session.entries)
        spent = await self._bill.settled(self._agent.ctx[MODELS])
        if spent.usd is None:
            return f"The cost of a request is unknown, so {self._name} cannot be kept."
        return f"The run has cost {spent}, and {self._name} is {Cost(self._usd)}." if spent.usd >= self._usd else ""

    async def _lacks_price(self, model: str) -> str:
        models = self._agent.ctx[MODELS]
        if not models.price(model, 0, time.time()):
            await models.learn(model)
        price = models.price(model, 0, time.time())
        return "" if price and price.currency == "USD" else f"{self._name} needs a price in USD, and {model} has none."

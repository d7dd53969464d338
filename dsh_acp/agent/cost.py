"""Works out what requests have cost. A sum with an unknown part is unknown."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple
from weakref import WeakKeyDictionary

from dsh_acp.seams.llm import Usage
from dsh_acp.session.charges import Charge, Charges, charges_in
from dsh_acp.session.log import now

from .agent import Agent
from .models import MODELS, Models


class Cost(NamedTuple):
    """Holds an amount of money, or None if it is unknown."""

    amount: float | None
    currency: str = "USD"

    @property
    def usd(self) -> float | None:
        return self.amount if self.currency == "USD" else None

    def __str__(self) -> str:
        if self.amount is None:
            return "unknown"
        digits = 2 if self.amount >= 1 else 4
        if 0 < self.amount < 0.001:
            digits = 6
        number = f"{self.amount:,.{digits}f}"
        return f"${number}" if self.currency == "USD" else f"{number} {self.currency}"


class Bill:
    """Adds up charges. Each is priced once, so that a step's work does not grow with the session."""

    def __init__(self, charges: Iterable[Charge] = ()) -> None:
        self.count = 0
        self.tokens = Counter[str]()
        self._amounts: dict[str, float] = {}  # by currency
        self._unpriced: dict[str, list[Charge]] = {}  # by model; a price may become known later
        self._has_uncounted = False
        self.add(charges)

    def add(self, charges: Iterable[Charge]) -> None:
        for charge in charges:
            self.count += 1
            if charge.usage:
                for name, count in charge.usage.items():
                    self.tokens[name] += count
                self._unpriced.setdefault(charge.model, []).append(charge)
            else:
                self._has_uncounted = True

    def total(self, models: Models) -> Cost:
        for model, charges in list(self._unpriced.items()):
            while charges and self._price(models, charges[-1]):
                charges.pop()
            if not charges:
                del self._unpriced[model]
        if self._unpriced or self._has_uncounted or len(self._amounts) > 1:  # two currencies have no sum
            return Cost(None)
        currency, amount = next(iter(self._amounts.items()), ("USD", 0.0))
        return Cost(round(amount, 9), currency)

    async def settled(self, models: Models) -> Cost:
        """Return the total, after waiting for the prices that are not cached yet."""
        if self.total(models).amount is None:
            for model in list(self._unpriced):
                await models.learn(model)
        return self.total(models)

    def _price(self, models: Models, charge: Charge) -> bool:
        counts = charge.usage or {}
        usage = Usage(*[counts.get(name, 0) for name in Usage._fields])
        price = models.price(charge.model, usage.input, charge.time / 1000)
        if price:
            self._amounts[price.currency] = self._amounts.get(price.currency, 0) + price.of(usage)
        return price is not None


_bills = WeakKeyDictionary[Agent, Bill]()


def session_bill(agent: Agent) -> Bill:
    if agent not in _bills:
        _bills[agent] = Bill()
    bill = _bills[agent]
    bill.add(agent.session.fold(Charges).after(bill.count))
    return bill


def bill_since(agent: Agent, seq: int) -> Bill:
    charges = charges_in(agent.session, seq)
    nothing = Charge(seq, now(), agent.model, Usage(0, 0).counts())  # for a model without a price, it is unknown
    return Bill(charges or [nothing])


def session_cost(agent: Agent) -> Cost:
    """Return what is known now. Before the first request no cost is shown."""
    bill = session_bill(agent)
    return bill.total(agent.ctx[MODELS]) if bill.count else Cost(None)

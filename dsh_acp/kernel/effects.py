"""Registrations that can be undone."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable, Iterable

import anyio

UNDO_TIMEOUT = 5  # seconds that one effect gets to undo itself
log = logging.getLogger("dsh")


class Scope:
    """Owns effects, and undoes them in reverse order when it is closed."""

    shared: SharedScope | None = None

    def __init__(self) -> None:
        self.effects: dict[Effect, None] = {}

    async def close(self) -> None:
        while self.effects:
            await next(reversed(self.effects)).dispose()


class SharedScope(Scope):
    """Stands between the global scope and the scopes that name it as `shared`. They see its entries as global ones."""

    def __init__(self) -> None:
        super().__init__()
        self.shared = self
        self.hidden: set[str] = set()  # the labels of plugins whose global entries and listeners are not seen here
        self.services: set[str] = set()  # the names of services whose global provider is not seen here


class Effect:
    """One labelled registration. It is undone once: by `dispose`, or when the first of its owners closes."""

    def __init__(self, label: str, undo: Callable[[], object], owners: Iterable[Scope]) -> None:
        self.label = label
        self._undo = undo
        self._owners = list(owners)
        for owner in self._owners:
            owner.effects[self] = None

    def forget(self) -> None:
        """Drop the effect without undoing it, because it has ended by itself."""
        while self._owners:
            del self._owners.pop().effects[self]

    async def dispose(self) -> None:
        if not self._owners:
            return
        self.forget()
        try:
            if isinstance(pending := self._undo(), Awaitable):
                with anyio.fail_after(UNDO_TIMEOUT, shield=True):
                    await pending
        except Exception:
            log.exception("Could not undo %s", self.label)

"""A service that holds named things which plugins add."""

from __future__ import annotations

from typing import Generic, Protocol, TypeVar

from .context import Context, Service
from .effects import Effect, Scope
from .events import Emit
from .plugin import KernelError

REGISTRY_CHANGED = Emit[str]("registry/changed", "An entry came or went. The payload is the registry's noun.")


class Named(Protocol):
    @property
    def name(self) -> str: ...


T = TypeVar("T", bound=Named)


class Registry(Service, Generic[T]):
    """An entry added within a scope is seen only there, and shadows a global one of the same name."""

    def __init__(self, noun: str) -> None:
        self.noun = noun
        self._entries: dict[Scope | None, dict[str, tuple[T, Context]]] = {}

    def register(self, item: T) -> Effect:
        ctx = self.ctx
        name = item.name
        if taken := self._entries.get(ctx.scope, {}).get(name):
            raise KernelError(f"{taken[1].fiber.label} has registered the {self.noun} {name!r} already")

        def undo() -> None:
            del self._entries[ctx.scope][name]
            if not self._entries[ctx.scope]:
                del self._entries[ctx.scope]
            ctx.emit(REGISTRY_CHANGED, self.noun)

        effect = ctx.effect(f"{self.noun} {name}", undo)
        self._entries.setdefault(ctx.scope, {})[name] = (item, ctx)
        ctx.emit(REGISTRY_CHANGED, self.noun)
        return effect

    def all(self) -> list[T]:
        """Return what the caller's scope sees, in the order of the rows that added it."""
        return [item for item, _ in sorted(self._visible().values(), key=lambda entry: entry[1].fiber.rank)]

    def find(self, name: str) -> T | None:
        entry = self._visible().get(name)
        return entry[0] if entry else None

    def owner(self, name: str) -> Context:
        """Return the context that registered an entry."""
        return self._visible()[name][1]

    def _visible(self) -> dict[str, tuple[T, Context]]:
        scope = self.ctx.scope
        outer = self._entries.get(None, {})
        if scope and (shared := scope.shared):
            if shared.hidden:
                outer = {name: entry for name, entry in outer.items() if entry[1].fiber.label not in shared.hidden}
            outer = outer | self._entries.get(shared, {})
        return {**outer, **self._entries.get(scope, {})}

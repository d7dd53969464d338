"""What a plugin declares: its function, its config, and the keys of the services that it needs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from .shapes import ShapeError, parse_config

T = TypeVar("T")


class KernelError(Exception):
    """A plugin broke a rule of the kernel."""


class Key(Generic[T]):
    """Names a service of type `T`. Keys of one name are the same key."""

    def __init__(self, name: str, description: str = "") -> None:
        self.name = name
        self.description = description

    def __repr__(self) -> str:
        return f"Key({self.name!r})"


class Plugin(NamedTuple):
    apply: Callable[..., object]
    inject: tuple[Key[Any], ...]
    uses: tuple[Key[Any], ...]
    config: type | None

    def configure(self, values: object) -> tuple[object, ...]:
        """Return the arguments that follow the context, from a row's config or from an instance of the config class."""
        if self.config is not None:
            return (values if isinstance(values, self.config) else parse_config(self.config, values),)
        if values:
            given = ", ".join(map(str, values)) if isinstance(values, dict) else repr(values)
            raise ShapeError(f"{given}: this plugin takes no config")
        return ()


def plugin(
    *, inject: Sequence[Key[Any]] = (), uses: Sequence[Key[Any]] = (), config: type | None = None
) -> Callable[[Callable[..., object]], Plugin]:
    """Declare `apply(ctx)`, or `apply(ctx, config)`, as a plugin. The function may be async.

    It runs while all services of `inject` exist, and restarts when one is replaced. Those of `uses` must exist too
    when they are read, but are looked up at each use, so replacing one restarts nothing.
    """

    def declare(apply: Callable[..., object]) -> Plugin:
        for key in (*inject, *uses):
            if not isinstance(key, Key):
                raise KernelError(f"{apply.__module__}: inject and uses take keys, such as TOOLS, not {key!r}")
        return Plugin(apply, tuple(inject), tuple(uses), config)

    return declare

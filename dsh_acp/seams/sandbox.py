"""Confinement of commands."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

from dsh_acp.kernel import Key


class Confinement(NamedTuple):
    roots: tuple[str, ...]  # the workspace's real paths
    read_only: bool


class Confined(NamedTuple):
    argv: Sequence[str]
    env: Mapping[str, str]
    network: bool = True


class Sandbox(Protocol):
    async def backend(self) -> str | None:
        """Return the name of the mechanism that works here, or None if none does."""

    async def confine(self, argv: Sequence[str], confinement: Confinement) -> Confined:
        """Return what to start in place of `argv`. Raises `OSError` if it cannot be confined."""


class Watch(Protocol):
    """Looks after what a backend cannot forbid, while one command runs."""

    async def sweep(self) -> list[str]:
        """Take away what git would run outside the sandbox, and describe each such thing. Raises `OSError`."""

    def end(self) -> None:
        """Say, once, that the command and all that it started have ended."""


@runtime_checkable
class Watching(Protocol):
    """A `Sandbox` that also checks what its commands leave behind."""

    async def watch(self, confinement: Confinement) -> Watch:
        """Call this just before a command starts."""


SANDBOX = Key[Sandbox]("sandbox", "Confines a command's writes to the workspace.")

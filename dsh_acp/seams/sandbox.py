"""Confinement of commands."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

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
        """The name of the mechanism that works here, or None if none does."""

    async def confine(self, argv: Sequence[str], confinement: Confinement) -> Confined:
        """What to start in place of `argv`. Raises `OSError` if it cannot be confined."""


SANDBOX = Key[Sandbox]("sandbox", "Confines a command's writes to the workspace.")

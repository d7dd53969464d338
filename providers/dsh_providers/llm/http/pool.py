"""Declares what the two ways to a server have in common."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Protocol

CONNECT_TIMEOUT = 15  # seconds


class Unreachable(Exception):
    """No connection came about."""


class Broken(Exception):
    """A connection ended early, or carried something other than HTTP."""


class Response(Protocol):
    """Holds the head of a response, and reads its body."""

    status: int
    reason: str
    headers: Mapping[str, str]  # by their names in lower case

    async def receive(self) -> bytes:
        """Return more of the body, or nothing at its end."""

    async def aclose(self) -> None: ...


class Pool(Protocol):
    """Keeps connections to one server. It raises the errors above, and `TimeoutError` if the server is silent."""

    async def send(self, url: str, headers: dict[str, str], body: Sequence[bytes]) -> Response:
        """POST the pieces of `body`, or GET if there is none. No redirect is followed, and no cookie kept."""

    async def aclose(self) -> None: ...

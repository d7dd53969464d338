"""The person whom the agent can ask."""

from __future__ import annotations

from typing import Literal, NamedTuple, Protocol

from dsh_acp.text.encoding import Json

Decision = Literal["once", "always", "rejected", "cancelled", "unattended"]


class Diff(NamedTuple):
    path: str
    before: str | None  # None for a new file
    after: str


class Approval(NamedTuple):
    call_id: str
    title: str
    kind: str
    arguments: Json
    paths: tuple[str, ...] = ()
    diff: Diff | None = None
    detail: str = ""  # Markdown: the command, the plan, or why this asks
    always: str | None = None  # the label of a lasting answer, where there is a safe one


class Question(NamedTuple):
    call_id: str
    text: str
    options: tuple[str, ...] = ()


class User(Protocol):
    async def approve(self, approval: Approval) -> Decision: ...

    async def ask(self, question: Question) -> str | None:
        """None if there is no answer."""


class Nobody:
    """Where nobody can be asked, the answer is no."""

    async def approve(self, approval: Approval) -> Decision:
        return "unattended"

    async def ask(self, question: Question) -> str | None:
        return None

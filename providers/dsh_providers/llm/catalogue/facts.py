"""What one source says of a model."""

from __future__ import annotations

from typing import Literal, NamedTuple

from dsh_acp.seams.llm import Price


class Facts(NamedTuple):
    """Holds None for all that the source does not say."""

    window: int | None = None
    max_tokens: int | None = None
    images: bool | None = None
    efforts: tuple[str, ...] | None = None
    price: Price | None = None
    thinking: Literal["budget", "on request", "by default"] | None = None  # in Messages; the last two are adaptive
    thinking_off: str | None = None  # the type of thinking that turns it off in Messages

    def over(self, other: Facts) -> Facts:
        """These facts, with their gaps filled from `other`."""
        return Facts._make(theirs if ours is None else ours for ours, theirs in zip(self, other, strict=True))

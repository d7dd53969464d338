"""Asks whoever started a headless run, if they are at a terminal."""

from __future__ import annotations

import anyio

from dsh_acp.seams.approval import Answer, Approval, Question
from dsh_acp.wire.acp.screen import Screen
from dsh_acp.wire.acp.updates import approval_content


class Operator:
    """Reads answers from a terminal, one question at a time."""

    def __init__(self, screen: Screen, stdin: int) -> None:
        self._screen = screen
        self._stdin = stdin
        self._asking = anyio.Lock()

    async def approve(self, approval: Approval) -> Answer:
        offers = approval.by_key
        listed = "".join(f"\n  {key}: {offer.label}" for key, offer in offers.items() if offer.label != "Allow")
        question = f"Allow {approval.title}? [y: yes, N: no, r: no, with a reason]"
        if listed:
            question += f"{listed}\n>"
        async with self._asking:
            self._screen.show_request(approval.call_id, approval_content(approval))
            typed = await self._screen.ask(self._stdin, question)
            key = {"yes": "y", "always": "a"}.get(typed.lower(), typed.lower())
            if key == "r":
                return Answer("rejected", await self._screen.ask(self._stdin, "What should it do instead?"))
        return offers[key].answer if key in offers else Answer("rejected")

    async def ask(self, question: Question) -> str:
        options = {str(number): option for number, option in enumerate(question.options, 1)}
        listed = "".join(f"\n  {number}. {option}" for number, option in options.items())
        async with self._asking:
            typed = await self._screen.ask(self._stdin, f"{question.text}{listed}\n>")
        return options.get(typed, typed)

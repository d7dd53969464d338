"""Separates a reply from the thought that a server with no reasoning parser leaves at its start."""

from __future__ import annotations

import re
from typing import Literal

from dsh_acp.seams.llm import Delta

TAGS = {
    "<think>": "</think>",  # DeepSeek, Qwen, GLM, MiniMax
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",  # Gemini, Gemma
    "<reasoning>": "</reasoning>",  # gpt-oss on Bedrock
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",  # Magistral
    "◁think▷": "◁/think▷",  # Kimi
}
# Some templates open the thought in the prompt, so that the reply has only its end.
LONE_END = "</think>"
_ENDS_A_THOUGHT = re.compile(rf"(?:^|(?<=\n)){LONE_END}|{LONE_END}\n")


class Thoughts:
    """Sorts streamed text into thought and answer. It holds back only what may be the start of a tag."""

    def __init__(self) -> None:
        self._state: Literal["start", "thought", "untagged", "gap", "answer"] = "start"
        self._held = ""
        self._end = ""  # the tag that closes the open thought
        self._untagged: list[str] = []  # passed on as text, though it may yet turn out to be a thought

    def feed(self, text: str) -> list[Delta]:
        if self._state == "answer":
            return [Delta("text", text)]
        text = self._held + text
        self._held = ""
        match self._state:
            case "start":
                return self._at_start(text)
            case "thought":
                return self._in_thought(text)
            case "untagged":
                return self._without_tag(text)
        if text := text.lstrip():
            self._state = "answer"
        return [Delta("text", text)]

    def end(self) -> Delta:
        """Give up what was held back."""
        held = self._held
        self._held = ""
        return Delta("reasoning" if self._state == "thought" else "text", held)

    def _at_start(self, text: str) -> list[Delta]:
        start = text.lstrip()
        for opening, closing in TAGS.items():
            if start.startswith(opening):
                self._state = "thought"
                self._end = closing
                return self.feed(start.removeprefix(opening))
            if opening.startswith(start):
                self._held = text
                return []
        self._state = "untagged"
        return self.feed(text)

    def _in_thought(self, text: str) -> list[Delta]:
        thought, closed, rest = text.partition(self._end)
        if not closed:
            return [Delta("reasoning", self._hold_start_of(self._end, text))]
        self._state = "gap"
        return [Delta("reasoning", thought), *self.feed(rest)]

    def _without_tag(self, text: str) -> list[Delta]:
        before = self._untagged[-1][-1] if self._untagged else "\n"
        end = _ENDS_A_THOUGHT.search(before + text, 1) if LONE_END in text else None
        if end is None:
            if text := self._hold_start_of(f"{LONE_END}\n", text):
                self._untagged.append(text)
            return [Delta("text", text)]
        thought = "".join(self._untagged) + text[: end.start() - 1]
        if thought.count("`") % 2 or "<think>" in thought:  # the reply is about these tags
            self._state = "answer"
            return self.feed(text)
        self._state = "gap"
        restart = [Delta("restart")] if self._untagged else []
        return [*restart, Delta("reasoning", thought), *self.feed(text[end.end() - 1 :])]

    def _hold_start_of(self, tag: str, text: str) -> str:
        start = text.rfind(tag[0], -len(tag))
        if start < 0 or not tag.startswith(text[start:]):
            return text
        self._held = text[start:]
        return text[:start]

"""Shows ACP updates as lines of text, and asks for approvals, on a terminal."""

from __future__ import annotations

import os
import re
from typing import TextIO

import anyio

from dsh_acp.text.diff import diff_text
from dsh_acp.text.encoding import Json
from dsh_acp.text.excerpts import harmless

COLOURS = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}
DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
OUTPUT_LINES = 12


class Screen:
    """The model's text is held until a call follows it, because the final answer is printed elsewhere."""

    def __init__(self, stream: TextIO, *, detailed: bool) -> None:
        self._stream = stream
        self._detailed = detailed
        self._coloured = stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        self._kinds: dict[str, str] = {}
        self._titles: dict[str, str] = {}
        self._above = ""  # the call to which the last lines belong
        self._approved: set[str] = set()
        self._last_line = ""
        self.text = ""
        self.used = False

    def line(self, text: str, colour: str = "", end: str = "\n") -> None:
        self.used = True
        self._last_line = text
        text = harmless(text)
        self._stream.write((f"\x1b[{COLOURS[colour]}m{text}\x1b[0m" if colour and self._coloured else text) + end)
        self._stream.flush()

    def show(self, update: Json) -> None:
        match update["sessionUpdate"]:
            case "agent_message_chunk":
                self.text += update["content"].get("text", "")
            case "notice":
                self.line(update.get("description") or update["title"], "yellow")
            case "plan":
                for entry in update["entries"]:
                    self.line(f"  [{'x' if entry['status'] == 'completed' else ' '}] {entry['content']}", "dim")
            case "tool_call":
                if self.text.strip():
                    self.line(self.text.strip())
                self.text = ""
                self._kinds[update["toolCallId"]] = update.get("kind", "")
                self._titles[update["toolCallId"]] = update["title"]
                self._show_title(update["toolCallId"])
            case "tool_call_update" if update.get("status") in ("completed", "failed"):
                self._show_outcome(update)

    def show_request(self, call_id: str, content: list[Json]) -> None:
        """All of what is to be approved."""
        self._approved.add(call_id)
        self._show_title(call_id)
        for each in content:
            if each["type"] == "diff":
                self._show_diff(each)
            elif self._last_line != f"● {_text(each)}":  # a short command is its own title
                self._indented(_text(each).split("\n"), "")

    async def ask(self, stdin: int, question: str) -> str:
        self.line(question, "yellow", end=" ")
        await anyio.wait_readable(stdin)
        return os.read(stdin, 4096).decode(errors="replace").strip()

    def _show_outcome(self, update: Json) -> None:
        call_id = update["toolCallId"]
        kind = self._kinds.pop(call_id, "")
        for each in update.get("content", ()):
            if update["status"] == "failed":
                self._show_title(call_id)
                self._indented(_text(each).split("\n")[:1], "red")
            elif self._detailed and each["type"] == "diff" and call_id not in self._approved:
                self._show_title(call_id)
                self._show_diff(each)
            elif self._detailed and kind == "execute":
                self._show_title(call_id)
                self._indented(_text(each).split("\n")[-OUTPUT_LINES:], "dim")
        self._titles.pop(call_id, None)

    def _show_title(self, call_id: str) -> None:
        """Calls run at once, so a title is repeated if another has come between it and its outcome."""
        if call_id != self._above and call_id in self._titles:
            self._above = call_id
            self.line(f"● {self._titles[call_id]}", "bold")

    def _show_diff(self, diff: Json) -> None:
        for line in diff_text(diff.get("oldText") or "", diff["newText"]).split("\n"):
            self._indented([line], DIFF_COLOURS.get(line[:1], "dim"))

    def _indented(self, lines: list[str], colour: str) -> None:
        for line in lines:
            self.line(f"  {line}", colour)


def _text(content: Json) -> str:
    """Markdown without its code fences."""
    return re.sub(r"(?ms)^(`{3,})\w*\n(.*?)\n\1$", r"\2", content.get("content", {}).get("text", ""))

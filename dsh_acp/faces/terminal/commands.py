"""Runs the slash commands that are about the chat itself. All others go to the session."""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING

from dsh_acp.errors import UsageError
from dsh_acp.host.choosing import complete_id, sessions_in
from dsh_acp.host.view import Choice, CommandInfo
from dsh_acp.seams.store import Summary

if TYPE_CHECKING:
    from .chat import Chat

OWN = [
    CommandInfo("model", "Pick the model", "provider/model"),
    CommandInfo("mode", "Pick what needs approval", "mode"),
    CommandInfo("effort", "Pick how much the model reasons", "level"),
    CommandInfo("new", "Start a new conversation", ""),
    CommandInfo("resume", "Go on with an earlier conversation", "words of its title, or its id"),
    CommandInfo("help", "Show the keys and the commands", ""),
    CommandInfo("exit", "Leave", ""),
]
KEYS = {
    "Enter": "Send, or during a turn queue",
    "Alt+Enter, Ctrl+J": "Start a new line, as does \\ before Enter",
    "Esc": "Stop the turn",
    "Up": "Take back a queued prompt, or go through the history",
    "Ctrl+R": "Search the history",
    "Tab": "Complete a /command or an @file",
    "Shift+Tab": "Change the mode",
    "Ctrl+G": "Write the prompt in $EDITOR",
    "!command": "Run it yourself; the output goes with your next prompt",
    "Ctrl+D": "Leave",
}


class ChatCommands:
    """Knows the commands, and the values that they offer."""

    def __init__(self, chat: Chat) -> None:
        self._chat = chat
        self._sessions: list[Summary] = []  # as of the moment that the picker opened

    def all(self) -> list[CommandInfo]:
        own = {command.name for command in OWN}
        return [*OWN, *(command for command in self._chat.state.commands.commands if command.name not in own)]

    def is_own(self, name: str) -> bool:
        return any(command.name == name for command in OWN)

    async def choices(self, command: str, typed: str) -> list[Choice]:
        """Return the values for a command that hold all the typed words."""
        if command == "resume":
            if not typed or not self._sessions:
                self._sessions = await sessions_in(self._chat.host, os.getcwd())
            choices = [Choice(each.id, each.title, _when(each)) for each in self._sessions]
        else:
            options = self._chat.state.options.options
            choices = [choice for option in options if option.id == command for choice in option.choices]
        words = typed.casefold().split()
        return [each for each in choices if all(word in f"{each.value} {each.name}".casefold() for word in words)]

    async def run(self, name: str, argument: str) -> None:
        chat = self._chat
        if name == "exit":
            chat.screen.exit()
        elif name == "help":
            self._show_help()
        elif name == "new":
            await chat.switch(None)
        elif not argument:
            await self._open_picker(name)
        elif name == "resume":
            found = await self.choices(name, argument)
            await chat.switch(found[0].value if found else await complete_id(chat.host.store, argument))
        else:
            found = await self.choices(name, argument)
            exact = "/" in argument or any(choice.value == argument for choice in found)
            await chat.attachment.set_option(name, found[0].value if found and not exact else argument)

    async def _open_picker(self, name: str) -> None:
        if not await self.choices(name, ""):
            raise UsageError("No session began in this folder." if name == "resume" else "This model offers no choice.")
        self._chat.buffer.insert_text(f"/{name} ")

    def _show_help(self) -> None:
        transcript = self._chat.transcript
        commands = {f"/{command.name}": command.description for command in self.all()}
        for table in (commands, KEYS):
            width = max(map(len, table))
            transcript.say("\n".join(f"{name:{width}}  {meaning}" for name, meaning in table.items()), "")


def _when(session: Summary) -> str:
    return time.strftime("%Y-%m-%d %H:%M  ", time.localtime(session.updated_at / 1000)) + session.id[:8]

"""Keeps the MCP servers that the user adds, in `$DSH_HOME/mcp.json`. Its form is that of other agents' `.mcp.json`."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol
from urllib.parse import urlsplit

from dsh_acp.errors import UsageError
from dsh_acp.home import changing_json, read_json
from dsh_acp.kernel import Key, Registry
from dsh_acp.text.encoding import Json

FILE = "mcp.json"
TOKENS = "mcp-tokens"  # the folder that holds the sign-ins


class McpServer(NamedTuple):
    """Names a server that a plugin adds. Registered within a main session's scope, it runs for that session alone."""

    name: str
    entry: Json  # as in `.mcp.json`
    source: str = "a plugin"  # where it comes from, for the user


class McpSetup(Protocol):
    """Serves `dsh mcp`. Each method raises `DshError`."""

    def servers(self) -> list[McpServer]:
        """List those that every session has."""

    def check(self, entry: Json) -> None: ...

    async def sign_in(self, entry: Json, show: Callable[[str], object]) -> None: ...

    async def sign_out(self, entry: Json) -> bool:
        """Return whether the user was signed in."""


MCP_SETUP = Key[McpSetup]("mcp-setup", "Lists the user's MCP servers, and signs in to them.")
MCP_SERVERS = Key[Registry[McpServer]]("mcp-servers", "The MCP servers that plugins add.")


def stored_servers(home: Path) -> dict[str, Json]:
    return _servers(read_json(home / FILE), home)


def entry_of(words: Sequence[str]) -> Json:
    """Make a server's entry of a URL alone, or of a command with its arguments."""
    if not words:
        raise UsageError("Give the server's command, or its URL.")
    if len(words) == 1 and re.match(r"(?i)https?://", words[0]):
        return {"type": "http", "url": words[0]}
    return {"command": words[0], "args": [*words[1:]]}


def add_server(home: Path, name: str, words: Sequence[str]) -> None:
    store_server(home, name, entry_of(words))


def store_server(home: Path, name: str, entry: Json) -> None:
    """Add or replace a server."""
    if not re.fullmatch(r"[\w-]{1,64}", name, re.ASCII):
        raise UsageError("A server's name has up to 64 letters, digits, '-' and '_'.")
    with changing_json(home / FILE) as stored:
        _servers(stored, home)[name] = entry


def remove_server(home: Path, name: str) -> None:
    with changing_json(home / FILE) as stored:
        if _servers(stored, home).pop(name, None) is None:
            raise UsageError(f"{home / FILE} has no server {name!r}.")


def describe_server(entry: Json) -> str:
    """Name the program or the host, without the arguments or the path, which may hold a key."""
    if url := entry.get("url"):
        return str(urlsplit(url).hostname) if re.match(r"(?i)https?://[\w.]", url) else "a URL"
    return shlex.quote(str(entry.get("command", ""))) + (" …" if entry.get("args") else "")


def _servers(stored: Json, home: Path) -> dict[str, Json]:
    servers = stored.setdefault("mcpServers", {})
    if not isinstance(servers, dict) or not all(isinstance(entry, dict) for entry in servers.values()):
        raise UsageError(f'{home / FILE} must be like {{"mcpServers": {{"NAME": {{"command": "…"}}}}}}.')
    return servers

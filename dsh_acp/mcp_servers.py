"""Keeps the MCP servers that the user adds, in `$DSH_HOME/mcp.json`. Its form is that of other agents' `.mcp.json`."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from dsh_acp.errors import DshError, UsageError
from dsh_acp.home import write_private
from dsh_acp.text.encoding import Json, from_json

FILE = "mcp.json"


def stored_servers(home: Path) -> dict[str, Json]:
    servers: dict[str, Json] = _read(home)["mcpServers"]
    return servers


def add_server(home: Path, name: str, words: Sequence[str]) -> None:
    """Add or replace a server. `words` are a URL alone, or a command with its arguments."""
    if not re.fullmatch(r"[\w-]{1,64}", name, re.ASCII):
        raise UsageError("A server's name has up to 64 letters, digits, '-' and '_'.")
    if not words:
        raise UsageError("Give the server's command, or its URL.")
    is_url = len(words) == 1 and re.match(r"(?i)https?://", words[0])
    stored = _read(home)
    stored["mcpServers"][name] = (
        {"type": "http", "url": words[0]} if is_url else {"command": words[0], "args": [*words[1:]]}
    )
    _write(home, stored)


def remove_server(home: Path, name: str) -> None:
    stored = _read(home)
    if stored["mcpServers"].pop(name, None) is None:
        raise UsageError(f"{home / FILE} has no server {name!r}.")
    _write(home, stored)


def describe_server(entry: Json) -> str:
    """Name the program or the host, without the arguments or the path, which may hold a key."""
    if url := entry.get("url"):
        return str(urlsplit(url).hostname) if re.match(r"(?i)https?://[\w.]", url) else "a URL"
    return shlex.quote(str(entry.get("command", ""))) + (" …" if entry.get("args") else "")


def _read(home: Path) -> Json:
    path = home / FILE
    try:
        stored = from_json(path.read_text("utf-8-sig").strip() or "{}")
    except FileNotFoundError:
        stored = {}
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError as error:
        raise UsageError(f"{path} is not JSON in UTF-8: {error}") from None
    servers = stored.setdefault("mcpServers", {}) if isinstance(stored, dict) else None
    if not isinstance(servers, dict) or not all(isinstance(entry, dict) for entry in servers.values()):
        raise UsageError(f'{path} must be like {{"mcpServers": {{"NAME": {{"command": "…"}}}}}}.')
    return dict(stored)


def _write(home: Path, stored: Json) -> None:
    try:
        write_private(home / FILE, json.dumps(stored, indent=2, ensure_ascii=False).encode() + b"\n")
    except OSError as error:
        raise DshError(f"Cannot write {home / FILE}: {error.strerror}.") from None

"""How a server is reached, from the row's config or from an editor."""

from __future__ import annotations

import os
import re
from dataclasses import field, replace
from typing import Literal

from dsh_acp.errors import UsageError
from dsh_acp.kernel import Config, Positive
from dsh_acp.kernel.shapes import parse
from dsh_acp.text.encoding import Json
from dsh_acp.text.secrets import possible_secrets


class ServerConfig(Config):
    type: Literal["stdio", "http", "sse"] | None = None
    command: str = ""
    args: list[str | int] = field(default_factory=list)
    env: dict[str, str | int] = field(default_factory=dict)
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)

    def check(self) -> None:
        if bool(self.command) == bool(self.url) or (self.type and (self.type == "stdio") != bool(self.command)):
            raise UsageError("it needs either a command (type stdio) or a url (type http or sse)")

    def expanded(self) -> ServerConfig:
        """With the value of each `${VARIABLE}`."""
        return replace(
            self,
            command=os.path.expanduser(_expand(self.command)),
            args=[_expand(each) for each in self.args],
            env={name: _expand(value) for name, value in self.env.items()},
            url=_expand(self.url),
            headers={name: _expand(value) for name, value in self.headers.items()},
        )

    def secrets(self) -> set[str]:
        """List what may be a key, to be masked in the messages of the server and of libraries."""
        url_parts = re.split(r"[/?&=@:]", self.url)[4:]
        return possible_secrets([*self.env.values(), *self.headers.values(), *url_parts])


class McpConfig(Config):
    servers: dict[str, ServerConfig] = field(default_factory=dict)
    tool_call_timeout_ms: Positive = 120_000
    search_threshold_bytes: Positive = 20_000  # of tool definitions; past it the model finds tools by search


def from_editor(described: Json) -> ServerConfig:
    """ACP has lists of `{name, value}` where we have mappings."""
    values = {key: described[key] for key in ("type", "command", "args", "url") if described.get(key)}
    try:
        values |= {
            key: {each["name"]: each["value"] for each in described.get(key) or ()} for key in ("env", "headers")
        }
    except (KeyError, TypeError):
        raise UsageError("its env and headers must be lists of {name, value}") from None
    server = parse(ServerConfig, values)
    server.check()
    return server


def _expand(value: str | int) -> str:
    try:
        return re.sub(r"\$\{(\w+)\}", lambda found: os.environ[found[1]], str(value))
    except KeyError as error:
        raise UsageError(f"the variable {error.args[0]} is not set") from None

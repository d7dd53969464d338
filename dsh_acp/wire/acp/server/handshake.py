"""What the two ends announce in `initialize`."""

from __future__ import annotations

import sys

from dsh_acp.text.encoding import Json
from dsh_acp.version import __version__
from dsh_acp.wire.acp import PROTOCOL_VERSION
from dsh_acp.wire.params import capability

SESSION_CAPABILITIES = ("list", "resume", "close", "delete", "fork", "status", "additionalDirectories")


def announcement(client: Json) -> Json:
    sessions: Json = {name: {} for name in SESSION_CAPABILITIES}
    return {
        "protocolVersion": PROTOCOL_VERSION,
        "agentInfo": {"name": "dsh-acp", "title": "dsh", "version": __version__},
        "agentCapabilities": {
            "loadSession": True,
            "promptCapabilities": {"image": True, "audio": False, "embeddedContext": True},
            "mcpCapabilities": {"http": True, "sse": True},
            "sessionCapabilities": {**sessions, "systemPrompt": {"mode": {"override": {}}}},
            "auth": {"logout": {}, "status": {}},
        },
        "authMethods": [_auth_method(client)],
    }


def shows_view(client: Json) -> bool:
    """Say whether a client takes the host's view as it is, in place of ACP's updates."""
    return capability(client, "_meta", "dsh", "view")


def _auth_method(client: Json) -> Json:
    method: Json = {"id": "login", "name": "Enter an API key"}
    older_way = capability(client, "_meta", "terminal-auth")
    if not (older_way or capability(client, "auth", "terminal")):
        return {**method, "description": "Run `dsh login` in a terminal, or set DEEPSEEK_API_KEY."}
    method |= {"type": "terminal", "args": ["login"], "description": "Stores a key for your model server."}
    if older_way:
        command = {"command": sys.executable, "args": ["-P", "-m", "dsh_acp", "login"], "label": "dsh login"}
        method["_meta"] = {"terminal-auth": command}
    return method

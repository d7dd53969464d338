"""Collects what one file of another agent holds, in dsh's forms."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from dsh_acp.agent.rules import Rule, Verdict, parse_rule
from dsh_acp.errors import UsageError
from dsh_acp.plugins.guards.hooks.definitions import Hook, HookSet
from dsh_acp.text.encoding import Json, to_json

RENAMED = {"environment": "env", "http_headers": "headers", "serverUrl": "url", "httpUrl": "url"}
TYPES = {"sse": "sse", "http": "http", "streamablehttp": "http", "remote": "http", "stdio": "", "local": "", "": ""}
NO_EFFECT = {"description", "gallery", "version", "enabled", "disabled"}
OAUTH = ("clientId", "clientSecret", "callbackPort", "scopes")
UNKNOWN_VARIABLE = r"\$\{(?:input|command|config):[^}]*\}|\$\{workspaceFolder\w*\}|\{file:[^}]*\}"


class Found:
    """Holds servers, rules and hooks, with a sentence on each thing that cannot be carried over."""

    def __init__(self, agent: str, path: Path) -> None:
        self.agent = agent
        self.path = path
        self.servers: dict[str, Json] = {}
        self.rules: list[tuple[Rule, str | None]] = []  # each with its project, if it is for one
        self.hooks: list[Hook] = []
        self.problems: list[str] = []

    def table(self, values: Json, key: str) -> Json:
        value = values.get(key) or {}
        if not isinstance(value, dict):
            self.problems.append(f"`{key}` is left out: it must map names to values.")
        return value if isinstance(value, dict) else {}

    def add_rule(self, verdict: Verdict, text: object, project: str | None = None) -> None:
        try:
            if not isinstance(text, str):
                raise UsageError(f"A {verdict} rule is left out: it is not text.")
            self.rules.append((parse_rule(text, verdict), project))
        except UsageError as error:
            self.problems.append(str(error))

    def add_hooks(self, events: object) -> None:
        read = HookSet(events or {}, is_claudes=True)
        self.hooks += read.hooks
        self.problems += read.problems

    def add_servers(self, servers: Json) -> None:
        for written, entry in servers.items():
            name = server_name(written)
            try:
                self.servers[name] = self._entry(name, entry)
            except UsageError as why:
                self.problems.append(f"The server {written} is left out: {why}.")

    def _entry(self, name: str, written: object) -> Json:
        if not isinstance(written, dict):
            raise UsageError("it needs a command or a URL")
        if written.get("disabled") is True or written.get("enabled") is False:
            raise UsageError("it is switched off")
        given: Json = _with_home(written)
        values = {RENAMED.get(key, key): value for key, value in given.items() if value != ""}
        if variable := re.search(UNKNOWN_VARIABLE, to_json(values).decode()):
            raise UsageError(f"dsh has no value for {variable[0]}. Add it with `dsh mcp add`")
        if "enabled_tools" in values:
            raise UsageError("dsh would offer all its tools, and not only `enabled_tools`")
        kind = TYPES.get(re.sub(r"[-_]", "", str(values.pop("type", ""))).lower())
        if kind is None or ("command" in values) == ("url" in values):
            raise UsageError("dsh needs either a command, or a URL for HTTP or SSE")
        entry = self._local(values) if "command" in values else self._remote(values, kind or "http")
        for tool in as_list(values.pop("disabled_tools", None)):
            self.add_rule("deny", f"mcp__{name}__{tool}")
        self.problems += [f"`{key}` of the server {name} is left out." for key in values if key not in NO_EFFECT]
        return {key: value for key, value in entry.items() if value}

    def _local(self, values: Json) -> Json:
        words = [*as_list(values.pop("command")), *as_list(values.pop("args", None))]
        if not words:
            raise UsageError("its command is empty")
        passed_on = {str(name): f"${{{name}:-}}" for name in as_list(values.pop("env_vars", None))}
        env = passed_on | _as_texts(self.table(values, "env"))
        values.pop("env", None)
        return {"command": str(words[0]), "args": list(map(str, words[1:])), "env": env, "cwd": values.pop("cwd", "")}

    def _remote(self, values: Json, kind: str) -> Json:
        headers = _as_texts(self.table(values, "headers"))
        headers |= {header: f"${{{name}}}" for header, name in self.table(values, "env_http_headers").items()}
        if variable := values.pop("bearer_token_env_var", None):
            headers["Authorization"] = f"Bearer ${{{variable}}}"
        values.pop("headers", None)
        values.pop("env_http_headers", None)
        oauth = {key: value for key, value in self.table(values, "oauth").items() if key in OAUTH}
        if oauth == values.get("oauth"):
            del values["oauth"]
        return {"type": kind, "url": str(values.pop("url")), "headers": headers, "oauth": oauth}


def server_name(written: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", written)[:64] or "_"


def as_list(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [value] if value else []


def _as_texts(values: Json) -> dict[str, str]:
    return {key: value if isinstance(value, str) else to_json(value).decode() for key, value in values.items()}


def _with_home(value: object) -> Any:
    if isinstance(value, dict):
        return {key: _with_home(each) for key, each in value.items() if each is not None}
    if isinstance(value, list):
        return list(map(_with_home, value))
    return value.replace("${userHome}", "${HOME}") if isinstance(value, str) else value

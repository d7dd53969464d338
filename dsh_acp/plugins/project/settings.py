"""Reads a project's settings, without running any of them."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from dsh_acp.agent.rules import VERDICTS, Rule, parse_rule
from dsh_acp.errors import UsageError
from dsh_acp.plugins.guards.hooks.definitions import EVENTS, Hook, HookSet
from dsh_acp.profiles.rows import Row, apply_patch
from dsh_acp.text import jsonc
from dsh_acp.text.encoding import Json, digest, to_json
from dsh_acp.text.yaml_data import from_yaml
from dsh_acp.workspace.project import Shelf, Unusable

from . import FILES, PATCH, SERVERS
from .scripts import ROOT_VARIABLE, scripts_of
from .showing import as_json, command_line, describe_entry, describe_hook, texts_in

# Trusting `.mcp.json` answers what two of these ask.
NO_EFFECT = {"$schema", "enableAllProjectMcpServers", "enabledMcpjsonServers"}
MISPLACED = {name.lower() for name in ("permissions", "hooks", "disallowedTools", "ignorePatterns", *VERDICTS, *EVENTS)}
OTHER_PERMISSIONS = ("defaultMode", "additionalDirectories", "disableBypassPermissionsMode", "disableAutoMode")


class SettingsFile:
    """Holds what one file asks for. `faults` are told in each session, and `notes` only when the user asks."""

    def __init__(self, root: str, name: str) -> None:
        self.root = root
        self.name = name
        self.path = f"{root}/{name}"
        self.rules: list[Rule] = []
        self.hooks: list[Hook] = []
        self.env: dict[str, str] = {}  # for the hooks
        self.servers: dict[str, Json] = {}
        self.patch: list[Json] = []
        self.disabled_servers: list[str] = []
        self.disables_hooks = False
        self.scripts: dict[str, str] = {}  # with their digests
        self.faults: list[str] = []
        self.notes: list[str] = []

    @property
    def allowed(self) -> list[str]:
        return [rule.text for rule in self.rules if rule.verdict == "allow"]

    @property
    def fingerprint(self) -> str:
        """Return a digest of all that needs trust, or "" if nothing does. Layout and deny rules do not count."""
        parts = [self.allowed, self.hooks, self.env, self.servers, self.patch]
        return digest(to_json(parts).decode()) if any(parts) else ""

    def described(self) -> Iterator[str]:
        """Say in full what needs trust, with keys masked."""
        yield from (f"allow {text}" for text in self.allowed)
        yield from map(describe_hook, self.hooks)
        if self.env:
            yield f"variables for hooks: {as_json(self.env)}"
        yield from (describe_entry(name, entry) for name, entry in self.servers.items())
        yield from (f"patch {as_json(entry)}" for entry in self.patch)
        if self.scripts:
            yield f"with these scripts, as they are now: {', '.join(self.scripts)}"

    def read_claudes(self, settings: Json) -> None:
        for key, value in settings.items():
            if key == "permissions" and isinstance(value, dict):
                self.add_rules(value)
            elif key == "hooks":
                self.add_hooks(value or {}, is_claudes=True)
            elif key == "env" and isinstance(value, dict):
                self.env = {name: str(each) for name, each in value.items()}
                self.notes += ["`env` reaches hooks, but not commands or servers."] if value else []
            elif key == "disabledMcpjsonServers" and isinstance(value, list):
                self.disabled_servers = list(map(str, value))
            elif key == "disableAllHooks":
                self.disables_hooks = value is True
                self.faults += ["`disableAllHooks` switches the hooks off."] if value is True else []
            elif key.strip().lower() in MISPLACED and value:
                self.faults.append(f"`{key}` is ignored. Rules go under `permissions`, and events under `hooks`.")
            elif key not in NO_EFFECT:
                self.notes.append(f"`{key}` is ignored.")

    def add_rules(self, lists: Json) -> None:
        for key, written in lists.items():
            verdict = next((each for each in VERDICTS if each == str(key).strip().lower()), None)
            if verdict is None:
                (self.notes if key in OTHER_PERMISSIONS else self.faults).append(f"`permissions.{key}` is ignored.")
                continue
            for text in written if isinstance(written, list) else filter(None, [written]):
                try:
                    if not isinstance(text, str):
                        raise UsageError(f"An entry of `{key}` is not text, and is ignored.")
                    self.rules.append(parse_rule(text, verdict))
                except UsageError as error:
                    (self.notes if verdict == "allow" else self.faults).append(str(error))

    def add_hooks(self, events: object, *, is_claudes: bool) -> None:
        found = HookSet(events, is_claudes=is_claudes)
        self.hooks += found.hooks
        self.faults += found.problems

    def add_servers(self, values: Json) -> None:
        keys = [key for key in ("mcpServers", "servers") if key in values]
        self.notes += [f"`{key}` is ignored." for key in values if keys and key not in (*keys, "$schema")]
        for servers in [values[key] or {} for key in keys] or [values]:
            for name, entry in servers.items() if isinstance(servers, dict) else [("", None)]:
                if isinstance(entry, dict) and any(key in entry for key in ("command", "url", "serverUrl", "httpUrl")):
                    self.servers[str(name)] = entry
                else:
                    self.faults.append(f"The server `{name}` is not used: it needs a `command` or a `url`.")

    def read_patch(self, patch: Any, rows: Sequence[Row]) -> None:
        """Take rules, hooks and servers out of their rows, so that they add to the user's and replace none."""
        for entry in patch if isinstance(patch, list) else ():
            match entry:
                case {"id": "permission", "config": dict(config), **others} if not others:
                    self.add_rules(config)
                case {"id": "hooks", "config": dict(config), **others} if not others:
                    events = {key: value for key, value in config.items() if key != "dialect"}
                    self.add_hooks(events, is_claudes=config.get("dialect", "dsh") != "dsh")
                case {"id": "mcp", "config": dict(config), **others} if not others:
                    self.add_servers({"servers": {}} | config)
                case _:
                    self.patch += [entry] if entry is not None else []
        try:
            apply_patch(
                {row.id: row for row in rows}, self.patch if isinstance(patch, list) else patch, Path(self.path)
            )
        except UsageError as error:
            self.patch = []
            self.faults.append(f"Its rows are not used: {str(error).removeprefix(f'{self.path}: ')}")

    def find_scripts(self) -> None:
        commands = [(hook.shown, self.root) for hook in self.hooks]
        for entry in map(self.placed, self.servers.values()):
            commands.append((command_line(entry), entry.get("cwd", self.root)))
        for row in (row for entry in self.patch for row in entry.get("insert") or [entry] if row):
            commands.append((shlex.quote(f".dsh/{row['name']}") if "name" in row else "", self.root))
            commands.append((" ".join(texts_in(row.get("config"))), self.root))
        for command, cwd in commands:
            found = scripts_of(command, self.root, cwd)
            self.scripts |= {os.path.relpath(f"{cwd}/{path}", self.root): found[path] for path in found}

    def placed(self, entry: Json) -> Json:
        """Return a server's entry whose paths start at the project's root."""

        def with_root(value: object) -> object:
            if isinstance(value, dict):
                return {key: with_root(each) for key, each in value.items()}
            if isinstance(value, list):
                return list(map(with_root, value))
            return re.sub(ROOT_VARIABLE, lambda _: self.root, value) if isinstance(value, str) else value

        placed = {key: with_root(value) for key, value in entry.items()}
        if entry.get("command") and not str(placed.get("cwd")).startswith(("~", "$")):
            placed["cwd"] = os.path.normpath(os.path.join(self.root, str(placed.get("cwd") or "")))
        return placed


async def read_settings(shelf: Shelf, home: Path, rows: Sequence[Row]) -> list[SettingsFile]:
    """Read the files in the folder that `shelf` is fenced to."""
    assert shelf.fence
    files = []
    for name in FILES:
        file = SettingsFile(shelf.fence, name)
        is_the_users = name == PATCH and os.path.realpath(home) == os.path.dirname(file.path)
        if is_the_users or not await shelf.stat(file.path):
            continue
        files.append(file)
        try:
            text = await shelf.whole_text(file.path)
            if name == PATCH:
                file.read_patch(from_yaml(text), rows)
            elif name == SERVERS:
                file.add_servers(jsonc.load_settings(text))
            else:
                file.read_claudes(jsonc.load_settings(text))
        except Unusable as why:
            file.faults.append(f"It is not used, nor are its guards: it {why}.")
        except ValueError as error:
            file.faults.append(f"It is not used, nor are its guards, since it cannot be read: {error}")
    _settle(files)
    return files


def _settle(files: list[SettingsFile]) -> None:
    """Apply what one file says about the others."""
    disabled = {name for file in files for name in file.disabled_servers}
    for file in files:
        if file.name != PATCH and any(each.disables_hooks for each in files):
            file.hooks = []
        file.servers = {name: entry for name, entry in file.servers.items() if name not in disabled}
        file.find_scripts()
    for file in files if not any(each.hooks for each in files) else ():
        file.env = {}

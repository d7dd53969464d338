"""Knows where each agent keeps the user's own settings, and how it spells them."""

from __future__ import annotations

import ast
import os
import re
import shlex
import tomllib
from collections.abc import Callable, Iterator
from itertools import islice, product
from pathlib import Path

from dsh_acp.agent.rules import VERDICTS, Verdict
from dsh_acp.cli.editors.plan import config_home, xdg
from dsh_acp.text import jsonc
from dsh_acp.text.encoding import Json

from .found import Found, as_list, server_name

LARGEST_FILE = 2**26  # bytes; Claude Code keeps its history in the same file
MAX_ALTERNATIVES = 1000  # of one rule of Codex
CODEX_DECISIONS: dict[object, Verdict] = {"allow": "allow", "prompt": "ask", "forbidden": "deny"}
OPENCODE_TOOLS = {"bash": "Bash", "edit": "Edit", "read": "Read", "webfetch": "WebFetch", "websearch": "WebSearch"}
Reader = Callable[[Found, str], None]


def find_all() -> Iterator[Found]:
    for agent, path, read in _places():
        if not os.path.isfile(path):
            continue
        found = Found(agent, path)
        try:
            if path.stat().st_size > LARGEST_FILE:
                raise ValueError(f"it is larger than {LARGEST_FILE >> 20} MiB")
            read(found, path.read_text("utf-8-sig"))
        except (OSError, ValueError, SyntaxError, RecursionError) as error:
            found = Found(agent, path)
            found.problems.append(f"It cannot be read: {error}")
        yield found


def _places() -> Iterator[tuple[str, Path, Reader]]:
    home = Path.home()
    moved = os.environ.get("CLAUDE_CONFIG_DIR")
    yield "Claude Code", Path(moved or home) / ".claude.json", _claudes_state
    yield "Claude Code", Path(moved or home / ".claude") / "settings.json", _claudes_settings
    codex = Path(os.environ.get("CODEX_HOME") or home / ".codex")
    yield "Codex", codex / "config.toml", _codex_config
    yield "Codex", codex / "hooks.json", lambda found, text: found.add_hooks(jsonc.load_settings(text).get("hooks"))
    yield from (("Codex", path, _codex_rules) for path in sorted(codex.glob("rules/*.rules")))
    for name in ("mcp.json", "cli-config.json", "hooks.json"):
        yield "Cursor", home / ".cursor" / name, _cursor
    for folder, name in product(("Code", "Code - Insiders", "VSCodium"), ("mcp.json", "settings.json")):
        yield "VS Code", config_home(on_macos="Library/Application Support") / folder / "User" / name, _vscode
    for name in ("opencode.json", "opencode.jsonc", "config.json"):
        yield "opencode", xdg("XDG_CONFIG_HOME", ".config") / "opencode" / name, _opencode


def _claudes_state(found: Found, text: str) -> None:
    state = jsonc.load(text)
    found.add_servers(found.table(state, "mcpServers"))
    projects = found.table(state, "projects")
    for root in projects:
        project = found.table(projects, root)
        for name in found.table(project, "mcpServers"):
            found.problems.append(f"The server {name} is for {root} alone. Put it in that project's .mcp.json.")
        for rule in as_list(project.get("allowedTools")):
            found.add_rule("allow", rule, os.path.realpath(root))


def _claudes_settings(found: Found, text: str) -> None:
    settings = jsonc.load_settings(text)
    found.add_servers(found.table(settings, "mcpServers"))
    _add_permissions(found, settings, lambda rule: rule)
    if settings.get("disableAllHooks") is True:
        found.problems.append("The hooks are left out: `disableAllHooks` switches them off.")
    else:
        found.add_hooks(settings.get("hooks"))
    _name_others(found, settings, "env", "sandbox", "enabledPlugins", "statusLine", "apiKeyHelper")


def _add_permissions(found: Found, settings: Json, translate: Callable[[str], str]) -> None:
    for key, rules in found.table(settings, "permissions").items():
        verdict = next((each for each in VERDICTS if each == key.strip().lower()), None)
        if verdict is None:
            found.problems.append(f"`permissions.{key}` is left out.")
            continue
        for rule in as_list(rules):
            found.add_rule(verdict, translate(rule) if isinstance(rule, str) else rule)


def _name_others(found: Found, settings: Json, *keys: str) -> None:
    found.problems += [f"`{key}` is left out." for key in keys if settings.get(key)]


def _codex_config(found: Found, text: str) -> None:
    config = tomllib.loads(text)
    found.add_servers(found.table(config, "mcp_servers"))
    found.add_hooks({event: groups for event, groups in found.table(config, "hooks").items() if event != "state"})
    _name_others(found, config, "notify", "approval_policy", "sandbox_mode", "sandbox_workspace_write")


def _codex_rules(found: Found, text: str) -> None:
    """These files are Starlark, whose syntax is Python's. Only plain calls are read, and nothing is run."""
    for statement in ast.parse(text).body:
        try:
            match statement:
                case ast.Expr(ast.Call(ast.Name("prefix_rule"), [], keywords)):
                    given = {keyword.arg: ast.literal_eval(keyword.value) for keyword in keywords}
                case _:
                    raise ValueError
            verdict = CODEX_DECISIONS[given.get("decision", "allow")]
            commands = list(islice(product(*map(as_list, as_list(given["pattern"]))), MAX_ALTERNATIVES + 1))
            if len(commands) > MAX_ALTERNATIVES or not commands[0]:
                raise ValueError
            for words in commands:
                found.add_rule(verdict, f"Bash({shlex.join(words)}:*)")
        except (ValueError, LookupError, TypeError):
            found.problems.append(f"Line {statement.lineno} is left out: it is no plain `prefix_rule`.")


def _cursor(found: Found, text: str) -> None:
    settings = jsonc.load_settings(text)
    found.add_servers(found.table(settings, "mcpServers"))
    _add_permissions(found, settings, _from_cursor)
    for event in found.table(settings, "hooks"):
        found.problems.append(f"The hooks of {event} are left out: Cursor's hooks have other input and answers.")


def _from_cursor(rule: str) -> str:
    if shell := re.fullmatch(r"Shell\(([^:]+)(?::(.*))?\)", rule):
        return f"Bash({shell[1]} {shell[2] or '*'})".replace("Bash(* *)", "Bash")
    if mcp := re.fullmatch(r"Mcp\((.+):(.+)\)", rule):
        return f"mcp__{mcp[1] if mcp[1] == '*' else server_name(mcp[1])}__{mcp[2]}"
    return re.sub(r"^(Read|Write)\(/(?!/)", r"\1(//", rule)  # there, one slash starts an absolute path


def _vscode(found: Found, text: str) -> None:
    settings = jsonc.load(text)
    found.add_servers(found.table(settings, "servers") | found.table(settings, "mcp.servers"))
    found.add_servers(found.table(found.table(settings, "mcp"), "servers"))
    for command, approved in found.table(settings, "chat.tools.terminal.autoApprove").items():
        if re.fullmatch(r"/.+/[a-z]*", command) or isinstance(approved, dict):
            found.problems.append(f"The rule {command} is left out: dsh's rules are not regular expressions.")
        elif approved is not None:
            found.add_rule("allow" if approved is True else "ask", f"Bash({command}:*)")


def _opencode(found: Found, text: str) -> None:
    config = jsonc.load_settings(text)
    found.add_servers(found.table(config, "mcp"))
    _name_others(found, config, "plugin", "tools")
    for tool, given in found.table(config, "permission").items():
        patterns = given if isinstance(given, dict) else {"*": given}
        for pattern, verdict in patterns.items():
            # There the last match wins, and here the strictest, so a rule for all would undo its exceptions.
            is_default = pattern == "*" and verdict != "allow" and "allow" in patterns.values()
            if tool not in OPENCODE_TOOLS or verdict not in VERDICTS or is_default:
                found.problems.append(f"The rule `{tool}: {pattern}: {verdict}` is left out. The mode decides there.")
            else:
                found.add_rule(verdict, f"{OPENCODE_TOOLS[tool]}({pattern})")

"""Reads hooks as Claude Code's settings hold them, and names each part that cannot be used."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from dsh_acp.agent.rules import Rule, parse_rule
from dsh_acp.agent.tool_names import CLAUDE_TOOLS
from dsh_acp.errors import UsageError
from dsh_acp.text.excerpts import first_line

TOOL_EVENTS = ("PreToolUse", "PermissionRequest", "PostToolUse", "PostToolUseFailure")
EVENTS = (
    *TOOL_EVENTS,
    *("UserPromptSubmit", "Stop", "SubagentStart", "SubagentStop"),
    *("SessionStart", "SessionEnd", "PreCompact", "PostCompact", "Notification"),
)
FIELDS = {"type", "command", "args", "timeout", "async", "if", "shell", "statusMessage", "once", "description"}
MAX_HOOKS = 500
TIMEOUT = 60  # seconds
CLAUDE_TIMEOUT = 600
CLAUDE_PROMPT_TIMEOUT = 30
LARGEST_SCRIPT = 2**17  # bytes that are searched for Claude Code's names


class Origin(NamedTuple):
    """Describes the project that a hook came with."""

    root: str
    env: Mapping[str, str]
    changed_script: Callable[[str, str], str | None]  # of a command, in a folder, since it was trusted


class Hook(NamedTuple):
    """Holds one command, and says when it runs."""

    event: str
    matcher: str
    command: str
    args: tuple[str, ...] | None  # with these, no shell is used
    timeout: float  # seconds
    is_claudes: bool
    condition: Rule | None = None
    in_background: bool = False
    origin: Origin | None = None

    @property
    def shown(self) -> str:
        return self.command if self.args is None else shlex.join([self.command, *self.args])

    def matches(self, names: Sequence[str]) -> bool:
        """Claude Code reads plain names as a list, and all else as a regular expression for any part of a name."""
        if self.matcher in ("", "*"):
            return True
        if not self.is_claudes:
            return any(re.fullmatch(self.matcher, name, re.IGNORECASE) for name in names)
        if re.fullmatch(r"[\w\s,|-]+", self.matcher):
            listed = re.split(r"[\s,|]+", self.matcher.lower())
            return any(name.lower() in listed for name in names)
        return any(re.search(re.sub(r"\(\?<(?=\w)", "(?P<", self.matcher), name) for name in names)


class HookSet:
    """Holds the hooks of one source. `errors` are mistakes, and `gaps` are things that dsh lacks."""

    def __init__(self, events: object, *, is_claudes: bool) -> None:
        self.hooks: list[Hook] = []
        self.errors: list[str] = []
        self.gaps: list[str] = []
        self._is_claudes = is_claudes
        if not isinstance(events, dict):
            self.errors.append("`hooks` must map each event to a list.")
            return
        for event, groups in events.items():
            if event == "hooks" and isinstance(groups, dict):  # pasted with its key
                for inner, listed in groups.items():
                    self._add_event(str(inner), listed)
            else:
                self._add_event(str(event), groups)
        if not is_claudes and (foreign := next(filter(_looks_like_claudes, self.hooks), None)):
            self.gaps.append(
                f"The hook `{first_line(foreign.command)}` looks like one for Claude Code, but gets dsh's names, "
                "such as `bash` for `Bash`, so it may let calls pass. Add `dialect: claude` to the row."
            )

    @property
    def problems(self) -> list[str]:
        errors = (f"A hook does not run: {error}" for error in self.errors)
        return list(dict.fromkeys([*errors, *self.gaps]))

    def _add_event(self, written: str, groups: object) -> None:
        event = next((each for each in EVENTS if each.lower() == written.strip().lower()), None)
        if event is None:
            self.gaps += [f"dsh has no event {written}, so its hooks do not run."] if groups else []
            return
        for group in groups if isinstance(groups, list) else filter(None, [groups]):
            if not isinstance(group, dict) or not isinstance(group.get("hooks"), list):
                self.errors.append(f"each entry of {event} needs a list named `hooks`.")
                continue
            self._name_unknown(group, {"matcher", "hooks", "description"})
            for handler in group["hooks"]:
                try:
                    self._add_hook(event, group.get("matcher") or "", handler)
                except UsageError as error:
                    self.errors.append(str(error))

    def _add_hook(self, event: str, matcher: object, handler: Any) -> None:
        if not isinstance(handler, dict) or not isinstance(matcher, str):
            raise UsageError(f"in {event}, a matcher must be text, and a hook an object with a `command`.")
        kind = str(handler.get("type") or "command").strip().lower()
        if kind != "command" or handler.get("shell", "bash") != "bash":
            kind = handler["shell"] if kind == "command" else kind
            self.gaps.append(f"A {event} hook of the type {kind} does not run, since dsh runs only commands in bash.")
            return
        self._name_unknown(handler, FIELDS)
        command = handler.get("command")
        args = handler.get("args")
        if not isinstance(command, str) or not command.strip() or not isinstance(args, list | None):
            raise UsageError(f"each hook of {event} needs a `command` that is text, and any `args` as a list.")
        if len(self.hooks) == MAX_HOOKS:
            raise UsageError(f"one file has at most {MAX_HOOKS} hooks.")
        hook = Hook(
            event,
            matcher.strip(),
            command,
            None if args is None else tuple(map(str, args)),
            self._timeout(event, handler.get("timeout")),
            self._is_claudes,
            condition=parse_rule(str(handler["if"]), "deny") if handler.get("if") else None,
            in_background=handler.get("async") is True or handler.get("asyncRewake") is True,
        )
        try:
            hook.matches([""])
        except (re.error, OverflowError, RecursionError) as error:
            raise UsageError(f"the matcher {matcher!r} is not a regular expression: {error}") from None
        if self._is_claudes and event in TOOL_EVENTS and re.match(r"[A-Z]\w+\([^|]*[ :*/][^|]*\)$", hook.matcher):
            self.gaps.append(f"The matcher `{matcher}` fits no tool. A rule belongs in the hook's `if`.")
        self.hooks.append(hook)

    def _timeout(self, event: str, written: object) -> float:
        if written is None and self._is_claudes:
            return CLAUDE_PROMPT_TIMEOUT if event == "UserPromptSubmit" else CLAUDE_TIMEOUT
        if written is None:
            return TIMEOUT
        if not re.fullmatch(r"\d{1,12}(\.\d+)?", str(written)):
            raise UsageError(f"the `timeout` of a {event} hook must be a number of seconds.")
        return float(str(written))

    def _name_unknown(self, values: dict[Any, Any], known: set[str]) -> None:
        self.gaps += [f"dsh has no field `{key}` for hooks, and ignores it." for key in values if key not in known]


def _looks_like_claudes(hook: Hook) -> bool:
    if hook.event not in TOOL_EVENTS:
        return False
    names = "|".join(CLAUDE_TOOLS)
    in_matcher = re.search(rf"\b({names})\b|,|^\^\w+$", hook.matcher)
    in_code = rf"""["'\\]({names})["'\\]|= *({names})\b|\b({names})[|)]|\.claude/|acceptEdits|bypassPermissions"""
    return bool(in_matcher or re.search(in_code, hook.shown) or re.search(in_code, _scripts_text(hook)))


def _scripts_text(hook: Hook) -> str:
    texts = []
    with suppress(ValueError):
        for word in shlex.split(hook.shown):
            path = os.path.expandvars(os.path.expanduser(word))
            if os.path.isabs(path) and os.path.isfile(path) and os.path.getsize(path) <= LARGEST_SCRIPT:
                with suppress(OSError), open(path, encoding="utf-8", errors="replace") as file:
                    texts.append(file.read())
    return "\n".join(texts)

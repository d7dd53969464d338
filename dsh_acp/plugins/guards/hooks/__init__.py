"""Runs the user's commands at fixed points of a session, in dsh's own dialect or in Claude Code's."""

from __future__ import annotations

from dataclasses import field
from typing import Any, ClassVar, Literal

from dsh_acp.agent.agent import Agent
from dsh_acp.agent.events import OPENED
from dsh_acp.errors import UsageError
from dsh_acp.home import HOME, read_json
from dsh_acp.kernel import Config, Context, plugin
from dsh_acp.seams.fs import FS
from dsh_acp.seams.subprocess import SUBPROCESS
from dsh_acp.text.encoding import Json
from dsh_acp.workspace.project import SURVEY, Survey

FILE = "hooks.json"  # in the home, in Claude Code's dialect


class HooksConfig(Config):
    """Lists the hooks of each event. Further events are further keys."""

    __pydantic_config__: ClassVar[Any] = {"extra": "allow"}  # type: ignore[misc]

    dialect: Literal["dsh", "claude"] = "dsh"
    PreToolUse: list[Json] = field(default_factory=list)
    PostToolUse: list[Json] = field(default_factory=list)
    UserPromptSubmit: list[Json] = field(default_factory=list)
    Stop: list[Json] = field(default_factory=list)


@plugin(inject=[HOME], uses=[FS, SUBPROCESS], config=HooksConfig)
def apply(ctx: Context, config: HooksConfig) -> None:
    events = {event: groups for event, groups in vars(config).items() if groups and event != "dialect"}
    path = ctx[HOME] / FILE
    has_file = ctx.fiber.label == "hooks" and path.exists()  # a second row of hooks must not run them again
    if not events and not has_file:
        return
    from .definitions import HookSet
    from .listeners import Hooks

    of_row = HookSet(events, is_claudes=config.dialect == "claude")
    if of_row.errors:
        raise UsageError(of_row.errors[0])
    try:
        stored = HookSet(read_json(path).get("hooks", {}) if has_file else {}, is_claudes=True)
    except UsageError as error:
        stored = HookSet({}, is_claudes=True)
        stored.errors.append(f"No hook of it runs. {error}")
    problems = {f"The row {ctx.fiber.label}": of_row.problems, str(path): stored.problems}

    async def warn(agent: Agent) -> None:
        for source, sentences in problems.items():
            if sentences and agent.parent is None:
                agent.notify(f"{source}: {' '.join(sentences)}", "warning")

    async def add_files(survey: Survey) -> None:
        for source, sentences in problems.items():
            if sentences:
                survey.add(source, *sentences)

    ctx.on(OPENED, warn)
    ctx.on(SURVEY, add_files)
    Hooks(ctx, [*of_row.hooks, *stored.hooks]).listen()

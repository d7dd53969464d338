"""Holds each call to the session's mode and rules: it refuses, asks, or lets through."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from dataclasses import field
from typing import NamedTuple, NoReturn

from dsh_acp.agent import order
from dsh_acp.agent.agent import Agent
from dsh_acp.agent.approval import NO_OTHER_ROUTE, log_refusal, require_approval
from dsh_acp.agent.events import FREE_TO_READ, OPENED, PRE_EXECUTE
from dsh_acp.agent.grants import Grants, grants_of
from dsh_acp.agent.tools import TOOLS, Call, Execution
from dsh_acp.errors import ToolError, Unreachable
from dsh_acp.home import HOME, WORKTREES
from dsh_acp.kernel import Config, Context, Next, plugin
from dsh_acp.seams.approval import Approval, Diff, LaterEdit
from dsh_acp.seams.documents import Location, io_error, is_under
from dsh_acp.seams.fs import FS
from dsh_acp.seams.sandbox import SANDBOX, Confinement
from dsh_acp.session.events import AssistantMessage, Grant
from dsh_acp.text.excerpts import fenced
from dsh_acp.workspace.secret_files import HEAD, has_secret_name, starts_private_key

from .command_rules.allowing import allows, rules_to_offer
from .command_rules.denying import denied_by
from .command_rules.spelling import parse_rule, why_idle

PROTECTED = {".git", ".dsh"}  # what is written there runs later, outside any sandbox


class PermissionConfig(Config):
    allow: list[str] = field(default_factory=list)  # prefixes of commands that do not ask
    deny: list[str] = field(default_factory=list)  # prefixes of commands that are refused in every mode


class Need(NamedTuple):
    """Gives one reason to ask."""

    why: str = ""  # where the request does not make it plain
    always: str = ""  # the label of the lasting answer, where there is a safe one
    rule: Grant | None = None


class Permission:
    """Judges a call by its intent, never by its tool's name."""

    def __init__(self, ctx: Context, config: PermissionConfig) -> None:
        self._ctx = ctx
        self._allow = {parse_rule(rule) for rule in config.allow if not why_idle(rule, allows=True)}
        self._deny = [parse_rule(rule) for rule in config.deny if not why_idle(rule, allows=False)]

    async def refuse(self, call: Call, next: Next[Call, None]) -> None:
        self._check(call)
        await next(call)

    async def ask(self, call: Call, next: Next[Call, None]) -> None:
        if call.part_of:  # the user is asked about the whole patch
            await next(call)
            return
        approved: set[str] = set()
        while True:  # the mode or the sandbox may change while the user thinks
            self._check(call)
            needs = await self._needs(call)
            if all(need.why in approved for need in needs):
                break
            await _ask_user(call, needs)
            approved.update(need.why for need in needs)
        await next(call)

    def _check(self, call: Call) -> None:
        mode = call.agent.mode
        runs = call.intent.runs
        if runs and runs.language == "bash" and (rule := denied_by(self._deny, runs.text)):
            _refuse(
                call, f"The user's rules forbid `{shlex.join(rule)}`. {NO_OTHER_ROUTE} Tell the user if it is needed."
            )
        edits = call.intent.changes or (_has_hidden_effects(call) and call.tool.kind in ("edit", "delete", "move"))
        if mode.edits == "refused" and (edits or (runs and runs.unconfined)):
            way_out = "Present your plan with exit_plan_mode" if mode.id == "plan" else "Say what you would change"
            _refuse(call, f"Nothing may be changed in {mode.id} mode. {NO_OTHER_ROUTE} {way_out}.")

    async def _needs(self, call: Call) -> list[Need]:
        intent = call.intent
        grants = grants_of(call.agent)
        needs: list[Need | None] = [Need() if call.tool.ask == "always" else None]
        call.confinement = None
        if call.agent.mode.confined:
            needs += [await self._to_read(call.agent, location) for location in intent.reads]
            for change in intent.changes:
                if (need := self._to_change(call.agent, change.before.location, grants)) not in needs:
                    needs.append(need)
            if intent.runs:
                needs.append(await self._to_run(call, intent.runs, grants))
            if _has_hidden_effects(call):
                needs.append(_to_use(call, grants))
        return [need for need in needs if need is not None]

    async def _to_read(self, agent: Agent, location: Location) -> Need | None:
        if agent.ctx.bail(FREE_TO_READ, location.real):
            return None
        if not agent.workspace.contains(location.real):
            return Need(f"This reads {_code(location.real)}, outside the workspace.")
        if await self._is_secret(location):
            return Need(f"{_code(location.real)} may hold secrets, which would be sent to the model.")
        return None

    async def _is_secret(self, location: Location) -> bool:
        fs = self._ctx[FS]
        named = any(map(has_secret_name, location))
        try:
            if (found := await fs.stat(location.real)) and found.kind == "directory":
                return False  # a virtual environment may be called `.env`
            return named or bool(
                found and found.kind == "file" and starts_private_key(await fs.read(location.real, 0, HEAD))
            )
        except Unreachable as error:  # it may be back by the time that the tool reads
            raise io_error(location.path, error) from None
        except OSError:
            return named  # the tool meets the same error, and explains it

    def _to_change(self, agent: Agent, location: Location, grants: Grants) -> Need | None:
        workspace = agent.workspace
        if not workspace.contains(location.real):
            return Need(f"This changes {_code(location.real)}, outside the workspace.")
        names = {name for path in location for name in workspace.shorten(path).casefold().split("/")}
        home = os.path.realpath(self._ctx[HOME])
        in_home = is_under(location.real.casefold(), home.casefold())
        if names & PROTECTED or (in_home and not is_under(location.real, f"{home}/{WORKTREES}")):
            return Need(f"{_code(location.real)} is in a protected folder: what is written there may run later.")
        if agent.mode.edits == "free" or grants.edits:
            return None
        return Need("", "Allow edits in the workspace for this session", {"edits": True})

    async def _to_run(self, call: Call, runs: Execution, grants: Grants) -> Need | None:
        if runs.unconfined:
            return Need("This would run **outside the sandbox**, with all your rights.")
        sandbox = call.agent.ctx.get(SANDBOX)
        confined = bool(sandbox and await sandbox.backend())
        mode = call.agent.mode
        if confined:
            call.confinement = Confinement(call.agent.workspace.real_roots, read_only=mode.edits == "refused")
            if mode.commands == "free":
                return None
        why = "" if confined else "There is **no sandbox** here, so this would run with all your rights."
        if runs.language != "bash" or mode.edits == "refused":
            return Need(why)
        rules = self._allow | grants.commands | grants.unconfined if confined else grants.unconfined
        if allows(rules, runs.text):
            return None
        if not (offer := rules_to_offer(rules, runs.text)):
            return Need(why)
        label = f"Allow {', '.join(f'`{shlex.join(rule)}`' for rule in offer)} for this session"
        granted = [list(rule) for rule in offer]
        return Need(why, label, Grant(commands=granted) if confined else Grant(unconfined=granted))


def _has_hidden_effects(call: Call) -> bool:
    return not (call.tool.ask == "never" or call.tool.read_only or call.intent.changes or call.intent.runs)


def _to_use(call: Call, grants: Grants) -> Need | None:
    """A rule for a tool holds whatever its arguments are, which is too wide for one that fetches or executes."""
    name = call.tool.name
    if call.tool.kind != "other" or call.agent.mode.edits == "refused":
        return Need()
    return None if name in grants.tools else Need("", f"Allow {name} for this session", {"tools": [name]})


async def _ask_user(call: Call, needs: list[Need]) -> None:
    """Return only on a yes."""
    lasting = needs[0] if len(needs) == 1 else Need()
    await require_approval(call.agent, _approval(call, needs, lasting.always or None), lasting.rule)


def _approval(call: Call, needs: list[Need], always: str | None) -> Approval:
    intent = call.intent
    diffs = [Diff(change.before.location.path, change.before.text, change.after or "") for change in intent.changes]
    paths = (*(location.path for location in intent.reads), *(diff.path for diff in diffs))
    deleted = [change.before.location.path for change in intent.changes if change.after is None]
    deletions = [f"This deletes {_code(call.agent.workspace.shorten(path))}." for path in deleted]
    code = fenced(_visible(intent.runs.text), intent.runs.language) if intent.runs else ""
    detail = "\n\n".join(filter(None, [code, *(need.why for need in needs), *deletions, intent.detail]))
    first = diffs[0] if diffs else None
    approval = Approval(call.id, intent.title, call.tool.kind, call.arguments, paths, first, detail, always)
    return approval._replace(more_diffs=tuple(diffs[1:]), later_edits=tuple(_later_edits(call)) if diffs else ())


def _later_edits(call: Call) -> Iterator[LaterEdit]:
    payloads = (event.payload for event in reversed(call.agent.session.events))
    wanted = next((each.calls for each in payloads if isinstance(each, AssistantMessage)), ())
    tools = call.agent.ctx[TOOLS]
    is_later = False
    for each in wanted:
        if is_later and (tool := tools.find(each["name"])) and tool.kind == "edit":
            yield LaterEdit(each["id"], each["arguments"])
        is_later = is_later or each["id"] == call.id


def _refuse(call: Call, message: str) -> NoReturn:
    log_refusal(call.agent, call.id)
    raise ToolError("PERMISSION_DENIED", message)


def _visible(text: str) -> str:
    """Control characters could hide a part of what is approved."""
    return "".join(each if each.isprintable() or each in "\n\t" else ascii(each)[1:-1] for each in text)


def _code(path: str) -> str:
    return f"`{_visible(path)}`" if "`" not in path and "\n" not in path else f"\n{fenced(_visible(path))}\n"


@plugin(uses=[HOME, FS], config=PermissionConfig)
def apply(ctx: Context, config: PermissionConfig) -> None:
    permission = Permission(ctx, config)
    idle = [
        f"The {key} rule `{rule}` matches nothing, since {why}."
        for key, rules in (("deny", config.deny), ("allow", config.allow))
        for rule in rules
        if (why := why_idle(rule, allows=key == "allow"))
    ]

    async def warn(agent: Agent) -> None:
        if agent.parent is None:
            agent.notify("\n".join(idle), "warning")

    if idle:
        ctx.on(OPENED, warn)
    ctx.on(PRE_EXECUTE, permission.refuse, order=order.PreExecute.REFUSE)
    ctx.on(PRE_EXECUTE, permission.ask, order=order.PreExecute.ASK)

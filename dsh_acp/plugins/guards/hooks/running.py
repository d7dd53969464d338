"""Runs one hook, and reads its answer."""

from __future__ import annotations

from contextlib import aclosing, suppress
from typing import NamedTuple

import anyio

from dsh_acp.kernel import task_group
from dsh_acp.seams.subprocess import Process, Subprocess
from dsh_acp.text.encoding import Json, json_object, to_json
from dsh_acp.text.excerpts import first_line, head_and_tail

from .definitions import Hook

MAX_OUTPUT = 2**22  # bytes of each stream that are read, since an answer may hold a whole input or result
LONGEST_TEXT = 40_000  # characters of a reason, or of context
LINGER = 0.2  # seconds for output that follows the exit
BLOCK = 2
NO_REASON = "It gave no reason."
TEXT_IS_CONTEXT = ("UserPromptSubmit", "SessionStart")
ANSWER_FIELDS = {
    *("continue", "stopReason", "suppressOutput", "systemMessage", "decision", "reason", "hookSpecificOutput"),
    *("hookEventName", "permissionDecision", "permissionDecisionReason", "additionalContext"),
    *("updatedInput", "updatedToolOutput", "updatedMCPToolOutput"),
}


class Verdict(NamedTuple):
    """Holds what one hook has said, or all those of an event."""

    block: str = ""  # why
    ask: str = ""  # why
    halt: str = ""  # why the whole turn ends
    context: str = ""  # for the model
    message: str = ""  # for the user
    problem: str = ""  # with the hook itself
    allow: bool = False
    input: Json | None = None  # in place of the call's
    output: object = None  # in place of the result

    def joined(self, later: Verdict) -> Verdict:
        def both(first: str, second: str) -> str:
            return f"{first}\n{second}" if first and second else first or second

        return Verdict(
            block=both(self.block, later.block),
            ask=both(self.ask, later.ask),
            halt=both(self.halt, later.halt),
            context=both(self.context, later.context),
            allow=self.allow or later.allow,
            input=self.input if later.input is None else later.input,
            output=self.output if later.output is None else later.output,
        )


async def run_hook(world: Subprocess, hook: Hook, facts: Json, cwd: str, project: str) -> Verdict:
    env = {**(hook.origin.env if hook.origin else {}), "CLAUDE_PROJECT_DIR": project}
    if hook.args is None:
        argv = [await world.which("bash") or "sh", "-c", hook.command]
    else:
        argv = [word.replace("${CLAUDE_PROJECT_DIR}", project) for word in (hook.command, *hook.args)]
    try:
        async with aclosing(await world.spawn(argv, cwd=cwd, env=env, wiring="pipes")) as process:
            with anyio.move_on_after(hook.timeout):
                return _verdict(hook, *await _exchange(process, to_json(facts) + b"\n"))
    except (OSError, ValueError) as error:
        return Verdict(problem=f"was passed over: {error}")
    return Verdict(problem=f"was passed over: it took over {hook.timeout:g} seconds")


async def _exchange(process: Process, data: bytes) -> tuple[int, str, str]:
    output = bytearray()
    errors = bytearray()

    async def send() -> None:
        with suppress(OSError):  # a hook need not read its input
            await process.write(data)
            await process.close_stdin()

    async def collect(into: bytearray) -> None:
        while chunk := await (process.read if into is output else process.read_errors)():
            into += chunk[: MAX_OUTPUT - len(into)]

    async with task_group() as tasks:
        tasks.start_soon(send)
        tasks.start_soon(collect, output)
        tasks.start_soon(collect, errors)
        status = await process.wait()
        tasks.cancel_scope.deadline = anyio.current_time() + LINGER
    return status, output.decode(errors="replace").strip(), errors.decode(errors="replace").strip()


def _verdict(hook: Hook, status: int, output: str, errors: str) -> Verdict:
    said = json_object(output.removeprefix("\ufeff"))
    answer = None if said is None else _read_answer(hook, said)
    if status == BLOCK:
        answer = answer or Verdict()
        return answer._replace(block=answer.block or _text(errors) or NO_REASON, allow=False)
    if answer and (status == 0 or hook.is_claudes):
        return answer
    if status != 0:
        return Verdict(problem=f"was passed over: it exited with status {status}. {first_line(errors, 300)}".strip())
    if hook.event in TEXT_IS_CONTEXT:
        return Verdict(context=_text(output))
    if any(f'"{key}"' in output for key in ("decision", "permissionDecision", "continue")):
        return Verdict(problem="was passed over: its answer must be one JSON object, with no other text.")
    return Verdict()


def _read_answer(hook: Hook, said: Json) -> Verdict:
    """Take the fields from any of the three levels at which Claude Code's events have them."""
    fields = dict(said)
    for nested in ("hookSpecificOutput", "decision"):
        if isinstance(fields.get(nested), dict):
            fields |= fields.pop(nested)
    unknown = ", ".join(f"`{key}`" for key in fields if key not in (*ANSWER_FIELDS, "behavior", "message", "interrupt"))
    decision = str(fields.get("permissionDecision") or fields.get("behavior") or fields.get("decision") or "").lower()
    reason = _text(fields.get("permissionDecisionReason") or fields.get("reason") or fields.get("message")) or NO_REASON
    halts = fields.get("continue") is False or fields.get("interrupt") is True
    return Verdict(
        block=reason if decision in ("deny", "block") else "",
        ask=reason if decision in ("ask", "defer") else "",
        halt=(_text(fields.get("stopReason")) or reason) if halts else "",
        context=_text(fields.get("additionalContext")) if hook.is_claudes or hook.event != "Stop" else "",
        message=_text(fields.get("systemMessage")),
        problem=f"answered with {unknown}, which dsh ignores." if unknown else "",
        allow=hook.is_claudes and decision in ("allow", "approve"),
        input=fields["updatedInput"] if isinstance(fields.get("updatedInput"), dict) else None,
        output=fields.get("updatedToolOutput", fields.get("updatedMCPToolOutput")),
    )


def _text(value: object) -> str:
    return head_and_tail(str(value or ""), LONGEST_TEXT)

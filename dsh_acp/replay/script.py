"""A model, a user and an editor that do as they are told."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TypeVar

from dsh_acp.seams.approval import Approval, Decision, Question
from dsh_acp.seams.llm import Delta, ModelInfo, Reply, Request, new_call_id
from dsh_acp.session.messages import ToolCall

T = TypeVar("T")
Move = Reply | Exception | Callable[[Request], Reply | Awaitable[Reply]]


def say(text: str) -> Reply:
    return Reply(text)


def call(tool: str, /, **arguments: object) -> Reply:
    return Reply(calls=(ToolCall("", tool, json.dumps(arguments, default=str)),))


def together(*replies: Reply) -> Reply:
    """One reply with the text and the calls of all these."""
    return Reply("".join(reply.text for reply in replies), calls=sum((reply.calls for reply in replies), ()))


async def _settled(value: T | Awaitable[T]) -> T:
    return await value if isinstance(value, Awaitable) else value


class ScriptedModel:
    """Answers each request with the next move of `script`, and after those with `fallback`."""

    name = "scripted"

    def __init__(self, script: Sequence[Move] = ()) -> None:
        self.script = list(script)
        self.fallback: Move = say("Done.")
        self.info = ModelInfo("model")
        self.requests: list[Request] = []

    def models(self) -> list[str]:
        return [self.info.name]

    def describe(self, model: str) -> ModelInfo:
        return self.info._replace(name=model)

    def missing_key(self) -> None:
        return None

    async def complete(self, request: Request, on_delta: Callable[[Delta], None]) -> Reply:
        self.requests.append(request)
        move = self.script.pop(0) if self.script else self.fallback
        if isinstance(move, Exception):
            raise move
        reply = move if isinstance(move, Reply) else await _settled(move(request))
        for delta in (Delta("reasoning", reply.reasoning), Delta("text", reply.text)):
            if delta.text:
                on_delta(delta)
        return reply._replace(calls=tuple(each._replace(id=new_call_id()) for each in reply.calls))


class ScriptedUser:
    """`decision` answers each approval, and may be a function of it. `answer` answers each question."""

    def __init__(self) -> None:
        self.decision: Decision | Callable[[Approval], Decision | Awaitable[Decision]] = "once"
        self.answer: str | None = None
        self.approvals: list[Approval] = []
        self.questions: list[Question] = []

    async def approve(self, approval: Approval) -> Decision:
        self.approvals.append(approval)
        return self.decision if isinstance(self.decision, str) else await _settled(self.decision(approval))

    async def ask(self, question: Question) -> str | None:
        self.questions.append(question)
        return self.answer


class ScriptedEditor:
    """Serves `buffers` where it has one, else the disk. A write passes through `on_save` and is saved."""

    writable = True

    def __init__(self) -> None:
        self.buffers: dict[Path, str] = {}
        self.on_save: Callable[[str], str] = str

    async def read(self, path: str) -> str | None:
        file = Path(path)
        return self.buffers.get(file, file.read_bytes().decode() if file.exists() else None)

    async def write(self, path: str, text: str) -> None:
        Path(path).write_bytes(self.on_save(text).encode())
        self.buffers.pop(Path(path), None)

"""Provides a user and an editor that do as they are told."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from pathlib import Path

from dsh_acp.seams.approval import Answer, Approval, Question
from dsh_acp.session.events import Decision


class ScriptedUser:
    """Answers for the user. `decision` answers each approval, and may be a function of it."""

    def __init__(self) -> None:
        self.decision: Decision | Callable[[Approval], Decision | Awaitable[Decision]] = "once"
        self.answer: str | None = None
        self.approvals: list[Approval] = []
        self.questions: list[Question] = []

    async def approve(self, approval: Approval) -> Answer:
        self.approvals.append(approval)
        if isinstance(self.decision, str):
            return Answer(self.decision)
        decision = self.decision(approval)
        return Answer(decision if isinstance(decision, str) else await decision)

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

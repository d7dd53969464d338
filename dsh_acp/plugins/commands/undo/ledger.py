"""Folds the log into the session's changes to files, and which of them stand."""

from __future__ import annotations

import posixpath
from dataclasses import dataclass, field
from typing import NamedTuple

from dsh_acp.session.content import typed_text
from dsh_acp.session.events import (
    ChangeReapplied,
    ChangeReverted,
    ChangesRedone,
    ChangesUndone,
    CommandChanged,
    CommandRun,
    CommandWatched,
    FileChanged,
    HistoryRewound,
    StepStarted,
    TurnStarted,
    UserMessage,
)
from dsh_acp.session.folds import prompt_of
from dsh_acp.session.log import Event, TypedFold
from dsh_acp.text.excerpts import first_line

STOPPED = "dsh stopped while a command ran, so what that command changed is not known"


class Entries(NamedTuple):
    """Names the two sides of a command's change to a file, in the snapshots of a root."""

    root: str
    before: str | None
    after: str | None


@dataclass(eq=False)
class Record:
    """Places one change of one file in the log."""

    seq: int
    call: str
    file: str
    path: str
    change: FileChanged | Entries
    stands: bool = True

    @property
    def deletes(self) -> bool:
        return (self.change.after if isinstance(self.change, Entries) else self.change.written) is None


@dataclass(eq=False)
class Turn:
    """Collects what one turn changed."""

    seq: int
    prompt: str = ""
    number: int = 0  # among the turns that asked the model
    records: list[Record] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)  # what it changed, or may have, that no snapshot holds
    running: set[str] = field(default_factory=set)  # the commands whose end was not seen
    ran_commands: bool = False
    undone: bool = False  # what still stands could not be parted from later work
    rewound: bool = False  # the model no longer sees it

    @property
    def standing(self) -> list[Record]:
        return [record for record in self.records if record.stands]

    @property
    def unknown(self) -> list[str]:
        return list(dict.fromkeys([*self.gaps, *(STOPPED for _ in self.running)]))

    @property
    def name(self) -> str:
        return f"turn {self.number} (“{self.prompt}”)" if self.number else f"“{self.prompt}”"


READ = [
    TurnStarted,
    UserMessage,
    CommandRun,
    StepStarted,
    FileChanged,
    CommandWatched,
    CommandChanged,
    ChangeReverted,
    ChangesUndone,
    ChangeReapplied,
    ChangesRedone,
    HistoryRewound,
]


class Ledger(TypedFold, reads=READ):
    """Keeps the turns with their changes, and the undos that can be taken back."""

    def __init__(self) -> None:
        self.turns: dict[int, Turn] = {}
        self.turn_of_prompt: dict[int, Turn] = {}  # by the seq at which a prompt was queued
        self.undos: list[list[Record]] = []  # the newest is last
        self._turn = Turn(0)
        self._asked = 0
        self._began_in: dict[str, Turn] = {}  # by call; a subagent's command may end in a later turn
        self._undoing: Turn | None = None  # the turn whose command made the newest undo
        self._records: dict[tuple[int, str], tuple[Turn, Record]] = {}

    @property
    def standing(self) -> list[Record]:
        return [record for turn in self.turns.values() for record in turn.standing]

    def apply(self, event: Event) -> None:
        turn = self._turn
        match event.payload:
            case TurnStarted():
                self._turn = self.turns[event.seq] = Turn(event.seq)
            case UserMessage(queued=queued) | CommandRun(queued=queued) if content := prompt_of(event):
                turn.prompt = turn.prompt or first_line(typed_text(content), 60)
                if queued is not None:
                    self.turn_of_prompt[queued] = turn
            case StepStarted() if not turn.number:
                self._asked += 1
                turn.number = self._asked
            case FileChanged() as change:
                self._add(Record(event.seq, change.id, change.file, change.path, change))
            case CommandWatched(id=call):
                self._began_in[call] = turn
                turn.running.add(call)
                turn.ran_commands = True
            case CommandChanged() as changed:
                self._add_command(event.seq, changed)
            case ChangeReverted(file=file, changes=seqs):
                self._revert([self._records[seq, file][1] for seq in seqs])
            case ChangesUndone(turn=seq, left=left):
                self.turns[seq].undone = True
                self._revert([record for record in self.turns[seq].standing if record.file not in left])
            case ChangeReapplied(file=file, changes=seqs):
                for owner, record in (self._records[seq, file] for seq in seqs):
                    record.stands = True
                    owner.undone = False
            case ChangesRedone():
                del self.undos[-1:]
            case HistoryRewound(to=first):
                for each in self.turns.values():
                    each.rewound = each.rewound or each.seq >= first

    def _add(self, record: Record) -> None:
        self._turn.records.append(record)
        self._turn.undone = False
        self._records[record.seq, record.file] = (self._turn, record)
        self.undos.clear()

    def _add_command(self, seq: int, changed: CommandChanged) -> None:
        turn = self._turn
        self._began_in.pop(changed.id, turn).running.discard(changed.id)
        turn.ran_commands = True
        for name, before, after in changed.files:
            file = posixpath.join(changed.root, name)
            self._add(Record(seq, changed.id, file, file, Entries(changed.root, before, after)))
        turn.gaps += [f"`{name}` is too large, or unreadable, so no snapshot holds it" for name in changed.left_out]
        if changed.problem:
            turn.gaps.append(f"what its commands changed is not known: {changed.problem}")

    def _revert(self, records: list[Record]) -> None:
        if not records:
            return
        if self._undoing is not self._turn or not self.undos:
            self._undoing = self._turn
            self.undos.append([])
        for record in records:
            record.stands = False
        self.undos[-1] += records


def by_file(records: list[Record]) -> dict[str, list[Record]]:
    """Group records, each file's in the order of the log."""
    files: dict[str, list[Record]] = {}
    for record in sorted(records, key=lambda record: record.seq):
        files.setdefault(record.file, []).append(record)
    return files

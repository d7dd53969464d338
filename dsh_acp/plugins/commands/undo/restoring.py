"""`/undo`, `/redo` and `/rewind`. Each file is logged as soon as it is written, so any of them can be tried again."""

from __future__ import annotations

import posixpath
import re
from dataclasses import dataclass, field

from dsh_acp.agent.agent import Agent
from dsh_acp.errors import ToolError
from dsh_acp.seams.documents import Documents, Location, is_under
from dsh_acp.session.content import text_block
from dsh_acp.session.events import (
    ChangeReapplied,
    ChangeReverted,
    ChangesRedone,
    ChangesUndone,
    HistoryRewound,
    UserMessage,
)
from dsh_acp.text.excerpts import first_items
from dsh_acp.workspace.transitions import Conflict, Move, remove_empty_folders, why

from .ledger import Entries, Ledger, Record, Turn, by_file
from .states import FileStory, stories
from .watcher import Watcher

MAX_LISTED = 50  # files that were written; each one that was not is named
IGNORED = "What commands did to files that git ignores, or outside the workspace, is not taken back."
UNDID = "The user undid your latest changes. Do not make them again unless asked."
REWIND_USAGE = "Use `/rewind [N] [files|chat]`, where N is a number of turns, from 1."


@dataclass
class Outcome:
    """Says what became of each file."""

    written: list[str] = field(default_factory=list)  # lines of the report
    unwritten: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)  # files with a conflict
    failed: bool = False  # a write may work at another try

    def report(self) -> str:
        return "\n".join([*self.unwritten, *first_items(self.written, MAX_LISTED)])


class Restorer:
    """Runs one of the commands for an agent."""

    def __init__(self, agent: Agent, documents: Documents, watcher: Watcher) -> None:
        self._agent = agent
        self._session = agent.session
        self._documents = documents
        self._watcher = watcher
        self._ledger = agent.session.fold(Ledger)

    async def undo(self, argument: str) -> str:
        if argument:
            return await self._undo_path(argument)
        candidates = (turn for turn in reversed(self._ledger.turns.values()) if not turn.undone)
        turn = next((turn for turn in candidates if turn.standing or turn.unknown), None)
        if turn is None:
            ran_commands = any(turn.ran_commands for turn in self._ledger.turns.values())
            return "There is nothing to undo." + (f" {IGNORED}" if ran_commands else "")
        outcome = await self._take_back([turn], "/undo", UNDID)
        if outcome.failed:
            return f"The undo of {turn.name} is not complete. Run `/undo` again to finish it.\n\n{outcome.report()}"
        heading = f"Took back {turn.name}." if outcome.written else f"Could not take back {turn.name}."
        return _paragraphs(heading, outcome.report(), IGNORED if turn.ran_commands else "")

    async def redo(self, argument: str) -> str:
        if argument:
            return "`/redo` takes no argument. It takes back the last undo."
        if not self._ledger.undos:
            return "There is nothing to redo. An undo can be taken back until the agent changes a file again."
        records = [record for record in self._ledger.undos[-1] if not record.stands]
        outcome = await self._move(records, "/redo", "The user brought back changes that they had undone.", back=False)
        if outcome.failed:
            return f"The redo is not complete. Run `/redo` again to finish it.\n\n{outcome.report()}"
        self._session.log(ChangesRedone())
        return _paragraphs("Took back the last undo.", outcome.report())

    async def rewind(self, argument: str) -> str:
        typed = re.fullmatch(r"(?:(#?)([0-9]{1,12}))?\s*(files|chat)?", argument.lower())
        if typed is None:
            return REWIND_USAGE
        first = self._turn_at(int(typed[2])) if typed[1] else self._turn_before(int(typed[2] or 1))
        if isinstance(first, str):
            return first
        part = typed[3]
        turns = [turn for turn in self._ledger.turns.values() if turn.seq >= first.seq]
        report = ""
        if part != "chat":
            outcome = await self._take_back(turns, "/rewind", UNDID if part == "files" else "")
            if outcome.failed:
                heading = "The rewind is not complete, so the conversation stays. Run the same command again."
                return _paragraphs(heading, outcome.report())
            report = _paragraphs(outcome.report(), IGNORED if any(turn.ran_commands for turn in turns) else "")
        if part != "files":
            self._session.log(HistoryRewound(to=first.seq))
            if kept := by_file([record for turn in turns for record in turn.standing]):
                names = ", ".join(map(self._agent.workspace.shorten, list(kept)[:MAX_LISTED]))
                self._tell(f"The user took back later turns of this conversation. Their changes remain in: {names}")
        what = {"files": "the files", "chat": "the conversation", None: "the files and the conversation"}[part]
        return _paragraphs(f"Rewound {what} to before {first.name}.", report)

    def _turn_before(self, count: int) -> Turn | str:
        turns = [turn for turn in self._ledger.turns.values() if turn.number and not turn.rewound]
        if not count:
            return REWIND_USAGE
        if not turns:
            return "There is nothing to rewind."
        if count > len(turns):
            return f"Nothing was rewound: the most that this conversation can go back is `/rewind {len(turns)}`."
        return turns[-count]

    def _turn_at(self, seq: int) -> Turn | str:
        *earlier, current = self._ledger.turns.values()
        holding = next((turn for turn in reversed(earlier) if turn.seq <= seq < current.seq), None)
        turn = self._ledger.turn_of_prompt.get(seq, holding)
        if turn is None or turn is current:
            return f"No earlier turn holds the event #{seq}."
        return turn

    async def _undo_path(self, typed: str) -> str:
        name = typed.removeprefix("@")
        if len(name) > 2 and name[0] == name[-1] and name[0] in "\"'`":
            name = name[1:-1]
        try:
            place = await self._documents.locate(self._agent.workspace, name)
            folder = await self._documents.locate(self._agent.workspace, posixpath.dirname(place.path))
        except ToolError as error:
            return f"{why(error)}."
        itself = posixpath.join(folder.real, posixpath.basename(place.path))  # where it is a link
        standing = self._ledger.standing
        records = [each for each in standing if is_under(each.file, itself)]
        records = records or [each for each in standing if is_under(each.file, place.real)]
        if not records:
            return f"There is nothing to undo in `{name}`. `/diff` shows what this session has changed."
        return (await self._move(records, "/undo", UNDID, back=True)).report()

    async def _take_back(self, turns: list[Turn], command: str, news: str) -> Outcome:
        outcome = await self._move([record for turn in turns for record in turn.standing], command, news, back=True)
        for turn in turns:
            if not turn.undone and (turn.records or turn.unknown):
                outcome.unwritten += [f"- Not taken back: {gap}." for gap in turn.unknown]
                if not outcome.failed:
                    self._session.log(ChangesUndone(turn=turn.seq, left=outcome.left))
        return outcome

    async def _move(self, records: list[Record], command: str, news: str, *, back: bool) -> Outcome:
        """Take the changes back or make them again, and give the model the `news` with what was done."""
        outcome = Outcome()
        stuck: set[str] = set()  # the calls of which a deleted file could not come back
        try:
            async for story in stories(self._watcher, self._session, _in_order(records, back)):
                name = self._agent.workspace.shorten(story.path)
                try:
                    if _disappears(story.records, back) and story.records[0].call in stuck:
                        raise Conflict("it may hold the text of a file that could not be brought back")
                    await self._move_file(story, outcome, back)
                except (Conflict, ToolError) as error:
                    outcome.unwritten.append(f"- Left `{name}` as it is: {why(error)}.")
                    outcome.left.append(story.file)
                    outcome.failed = outcome.failed or _may_pass(error)
                    if _disappears(story.records, not back):
                        stuck.add(story.records[-1].call)
        except BaseException:
            if outcome.written:
                self._agent.notify(f"{command} stopped early. Run it again to finish.\n{outcome.report()}", "warning")
                self._tell(f"{news or UNDID}\n{outcome.report()}")
            raise
        if news and records:
            self._tell(f"{news}\n{outcome.report()}")
        return outcome

    async def _move_file(self, story: FileStory, outcome: Outcome, back: bool) -> None:
        workspace = self._agent.workspace
        last = story.records[-1].change
        place = Location(story.path, story.file)
        if isinstance(last, Entries):  # an editor knows the file by its own spelling of the root
            spelled = dict(zip(workspace.real_roots, workspace.roots, strict=True)).get(last.root, last.root)
            place = Location(spelled + story.file[len(last.root) :], story.file)
        elif await self._documents.locate(workspace, story.path) != place:
            raise Conflict("its path leads to another file now")
        move = Move(self._documents, workspace, place, story.encoding)
        await move.plan(story.backward() if back else story.forward())

        def done() -> None:
            event = ChangeReverted if back else ChangeReapplied
            self._session.log(event(file=story.file, changes=[record.seq for record in story.records]))
            outcome.written.append(f"- {'Restored' if move.result else 'Removed'} `{workspace.shorten(story.path)}`.")
            if move.result is None and isinstance(last, Entries):
                remove_empty_folders(story.file, last.root)

        await move.write(done)

    def _tell(self, text: str) -> None:
        self._session.log(UserMessage(source="undo", content=[text_block(text)]))


def _disappears(records: list[Record], back: bool) -> bool:
    return records[0].change.before is None if back else records[-1].deletes


def _in_order(records: list[Record], back: bool) -> list[list[Record]]:
    """Files come back before others go, so that a moved file is always somewhere. What is in their way goes first."""
    files = by_file(records)
    returning = {file for file, changes in files.items() if _disappears(changes, not back)}
    needed_folders = {folder for file in returning for folder in _folders_above(file)}

    def rank(file: str) -> int:
        if file in needed_folders or not returning.isdisjoint(_folders_above(file)):
            return 0
        return 1 if file in returning else 2

    return [files[file] for file in sorted(files, key=rank)]


def _folders_above(file: str) -> list[str]:
    return [file[:at] for at, character in enumerate(file) if character == "/"]


def _may_pass(error: Exception) -> bool:
    return isinstance(error, ToolError) and error.code in ("FS_IO_ERROR", "FS_STALE_VERSION", "FS_UNSAVED")


def _paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))

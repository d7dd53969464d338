"""No interleaving of the user, other programs and the model loses a line of theirs, or writes one unapproved."""

import itertools
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from dsh_acp.testing import Harness, call
from dsh_acp.text.lines import unnumbered
from support.commands import bash

PLACES = st.integers(0, 30)
HUMAN = st.tuples(st.sampled_from(["new_line", "same_line", "save", "outside"]), PLACES)
DECISIONS = st.sampled_from(["once", "once", "once", "rejected", "cancelled"])


class Typing(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.stack = ExitStack()
        self.dsh = self.stack.enter_context(Harness(Path(self.stack.enter_context(tempfile.TemporaryDirectory()))))
        self.path = self.dsh.file("a.txt", "".join(f"<base {n}>\n" for n in range(6)))
        self.chat, self.buffers = self.dsh.start(), self.dsh.editor.buffers
        self.serial, self.theirs, self.unapproved = itertools.count(), set(), set()
        self.believed = self.path.read_text()  # by the model
        self.lagging = False
        self.chat.play()

    def teardown(self):
        self.stack.close()

    def shown(self):
        """What the user has, or will have once the editor catches up."""
        return self.path.read_text() if self.lagging else self.buffers.get(self.path, self.path.read_text())

    def with_mark(self, text, place, same_line=False):
        lines, mark = text.split("\n"), f"<human {next(self.serial)}>"
        place %= len(lines) - 1
        lines[place : place + 1] = [lines[place] + mark] if same_line else [mark, lines[place]]
        self.theirs.add(mark)
        return "\n".join(lines)

    def put_on_disk(self, text):
        self.path.write_text(text)
        os.utime(self.path, (1, 1))  # times must not matter

    @rule(action=HUMAN)
    def human(self, action):
        kind, place = action
        if self.lagging:
            self.buffers.pop(self.path, None)
            self.lagging = False
        if kind in ("new_line", "same_line"):
            self.buffers[self.path] = self.with_mark(self.shown(), place, kind == "same_line")
        else:
            self.put_on_disk(self.shown() if kind == "save" else self.with_mark(self.shown(), place))
            self.buffers.pop(self.path, None)

    @rule(place=PLACES)
    def a_command_changes_the_file_and_the_buffer_lags(self, place):
        self.human(("save", 0))
        self.buffers[self.path] = self.shown()
        self.read(None)
        self.put_on_disk(self.with_mark(self.shown(), place))
        self.lagging = True

    @rule(limit=st.sampled_from([None, None, 2]))
    def read(self, limit):
        (page,) = self.chat.play(call("read", file_path="a.txt", limit=limit)).results
        if limit is None:
            self.believed = "".join(line + "\n" for line in unnumbered(page, 10**6))

    @rule(whole=st.booleans(), place=PLACES, meanwhile=st.lists(HUMAN, max_size=2), decision=DECISIONS)
    def change(self, whole, place, meanwhile, decision):
        def think(approval):
            for action in meanwhile:
                self.human(action)
            return decision

        old, mark = f"<base {place % 6}>", f"<agent {next(self.serial)}>"
        wanted, self.dsh.user.decision = self.believed.replace(old, old + mark), think
        edit = call("edit", file_path="a.txt", old_string=old, new_string=old + mark)
        turn = self.chat.play(call("write", file_path="a.txt", content=wanted) if whole else edit)
        if turn.results[0].startswith("Changed"):
            self.believed, self.lagging = wanted, False
            assert (decision, len(turn.approvals), mark in self.shown()) == ("once", 1, True)
        else:
            self.unapproved.add(mark)

    @rule(place=PLACES, meanwhile=st.lists(HUMAN, max_size=2), decision=DECISIONS)
    def command(self, place, meanwhile, decision):
        """The command sees only the disk, so there may be unsaved typing beside its change."""

        def think(approval):
            for action in meanwhile:
                self.human(action)
            return decision

        if self.lagging:
            self.human(("save", 0))
        mark = f"<command {next(self.serial)}>"
        self.dsh.user.decision = think
        script = f"sed 's/<base {place % 6}>/&{mark}/' a.txt >new && touch -t 200001010000 new && mv new a.txt"
        self.chat.play(bash(script))
        if decision != "once":
            self.unapproved.add(mark)
            return
        self.chat.prompt("/undo")
        if self.path not in self.buffers:
            assert mark not in self.path.read_text()
            self.chat.prompt("/redo")
            assert mark in self.path.read_text()

    @rule(typed=st.sampled_from(["/undo", "/undo", "/redo", "/undo a.txt", "/rewind 2 files"]))
    def take_back(self, typed):
        self.chat.prompt(typed)
        self.lagging = self.lagging and self.path in self.buffers

    @rule()
    def restart(self):
        self.human(("new_line", 0))
        self.dsh.stop()
        self.chat = self.dsh.start(session=self.chat.id)

    @invariant()
    def nothing_is_lost_and_nothing_slips_in(self):
        text = self.shown()
        assert [mark for mark in self.theirs if text.count(mark) != 1] == []
        assert [mark for mark in self.unapproved if mark in text + self.path.read_text()] == []


TestTyping = Typing.TestCase
TestTyping.settings = settings(max_examples=int(os.environ.get("DSH_EXAMPLES", "40")), stateful_step_count=25)
pytestmark = pytest.mark.timeout(60 + 5 * TestTyping.settings.max_examples)

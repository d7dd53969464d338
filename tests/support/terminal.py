"""A program in a real pseudo-terminal, with an emulator as its screen."""

import termios
import time

import pexpect
import pyte

from .commands import eventually


class Terminal:
    def __init__(self, command, env, cwd, rows=50, columns=100):
        self.raw = ""
        self.screen = pyte.HistoryScreen(columns, rows, history=10_000, ratio=1)
        self._stream = pyte.Stream(self.screen)
        env = {"TERM": "xterm-256color", "LANG": "C.UTF-8", **env}
        self.child = pexpect.spawn(
            str(command[0]), command[1:], cwd=cwd, env=env, dimensions=(rows, columns), encoding="utf-8"
        )
        self.child.delaybeforesend = None
        self.screen.write_process_input = self.child.send

    def read(self):
        try:
            while True:
                data = self.child.read_nonblocking(2**16, 0.01)
                self.raw += data
                self._stream.feed(data)
        except (pexpect.TIMEOUT, pexpect.EOF):
            pass

    @property
    def text(self):
        """The scrollback and the screen."""
        self.read()
        above = ["".join(line[x].data for x in range(self.screen.columns)) for line in self.screen.history.top]
        return "\n".join(line.rstrip() for line in [*above, *self.screen.display]).rstrip()

    def wait_for(self, text, count=1):
        try:
            eventually(lambda: self.text.count(text) >= count)
        except AssertionError:
            raise AssertionError(f"{text!r} is not on this screen:\n{self.text}") from None

    def type(self, keys):
        self.child.send(keys)

    def answer(self, key):
        """Press a key once a request has been in sight for long enough to take it."""
        self.wait_for("Allow?")
        time.sleep(0.4)
        self.type(key)

    def resize(self, rows, columns):
        self.read()
        self.screen.resize(rows, columns)
        self.child.setwinsize(rows, columns)

    def exit_status(self):
        eventually(lambda: self.read() or not self.child.isalive())
        return self.child.exitstatus

    @property
    def is_as_a_shell_left_it(self):
        flags = termios.tcgetattr(self.child.child_fd)[3]
        pasting = self.raw.rfind("\x1b[?2004h") > self.raw.rfind("\x1b[?2004l")
        return bool(flags & termios.ECHO and flags & termios.ICANON) and not (pasting or self.screen.cursor.hidden)

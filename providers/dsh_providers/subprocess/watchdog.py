"""The parent of one child of `dsh`. It is run as a script, and imports nothing of ours.

It reads what to start from a socket, and answers with a line for each of: the child's id (or minus the `errno`), and
its exit status. When the socket closes, which also happens when `dsh` is killed, it kills all its descendants. On Linux
orphans are handed to it, so neither `setsid` nor a double fork escapes. It exits when no descendant is left.
"""

import _signal as signal  # type: ignore[import-not-found]  # `signal` imports enum: a third of our start
import marshal
import os
import select
import sys
import time

GRACE = 0.3  # seconds between SIGTERM and SIGKILL, in which git, for one, removes its locks
KILL_TIMEOUT = 2  # seconds, for what cannot be killed
PR_SET_CHILD_SUBREAPER = 36


class Watchdog:
    def __init__(self, control: int) -> None:
        self.control = control
        self.child = 0

    def run(self) -> None:
        os.set_inheritable(self.control, False)
        with open(self.control, "rb", closefd=False) as orders:
            argv, env, terminal = marshal.load(orders)
        signals, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: None)
        if sys.platform == "linux":
            import ctypes

            ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self.report(self.start(argv, env, terminal))
        for inherited in (0, 1, 2):
            os.close(inherited)
        while self.reap():
            ready = select.select([self.control, signals], [], [])[0]
            if self.control in ready or set(os.read(signals, 4096)) != {signal.SIGCHLD}:
                break
        self.kill_all()

    def start(self, argv: list[bytes], env: dict[bytes, bytes], terminal: bool) -> int:
        failure, tell_failure = os.pipe()
        self.child = os.fork()
        if not self.child:
            try:
                os.setsid()
                if terminal:
                    import fcntl
                    import termios

                    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
                for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
                    signal.signal(ignored_by_python, signal.SIG_DFL)
                os.execvpe(argv[0], argv, env)
            except OSError as error:
                os.write(tell_failure, b"%d" % (error.errno or 1))
            finally:
                os._exit(127)
        os.close(tell_failure)
        return -int(os.read(failure, 16) or 0) or self.child

    def report(self, number: int) -> None:
        try:
            os.write(self.control, b"%d\n" % number)
        except OSError:
            return  # `dsh` is gone, which the loop sees next

    def reap(self) -> bool:
        """Say whether any child is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self.child:
                    status = os.waitstatus_to_exitcode(ended[1])
                    self.report(status if status >= 0 else 128 - status)
        except ChildProcessError:
            return sys.platform != "linux" and _send(-self.child, 0)  # there, orphans are known by their group alone
        return True

    def kill_all(self) -> None:
        started = time.monotonic()
        known = set[int]()
        while self.reap() and (waited := time.monotonic() - started) < KILL_TIMEOUT:
            if not known or waited > GRACE:
                number = signal.SIGKILL if known else signal.SIGTERM
                known = _descendants() if sys.platform == "linux" else known | _descendants() | {-self.child}
                for pid in known:
                    _send(pid, number)
            time.sleep(0.005)


def _send(pid: int, number: int) -> bool:
    try:
        os.kill(pid, number)
    except OSError:
        return False
    return True


def _descendants() -> set[int]:
    children: dict[int, list[int]] = {}
    for pid, parent in _parents().items():
        children.setdefault(parent, []).append(pid)
    found = [os.getpid()]
    for pid in found:
        found += children.pop(pid, ())
    return set(found[1:])


def _parents() -> dict[int, int]:
    if sys.platform != "linux":
        with os.popen("/bin/ps -A -o pid= -o ppid=") as table:
            return {int(row.split()[0]): int(row.split()[1]) for row in table}
    parents = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as stat:
                parents[int(name)] = int(stat.read().rpartition(b")")[2].split()[1])
        except (OSError, IndexError):
            continue  # it has just ended
    return parents


if __name__ == "__main__":
    Watchdog(int(sys.argv[1])).run()
    os._exit(0)

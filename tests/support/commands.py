"""For tests that run commands."""

import random
import time

import psutil

from dsh_acp.seams.sandbox import SANDBOX
from dsh_acp.testing import call

from .programs import cannot_run


def bash(command, **more):
    return call("bash", command=command, description="A test", **more)


def fates(turn):
    """For each call, whether it was `free`, `asked` about or `refused`."""
    decisions = {each["id"]: each["decision"] for each in turn.data("approval/decision")}
    names = {None: "free", "refused": "refused"}
    return " ".join(names.get(decisions.get(each["id"]), "asked") for each in turn.data("tool/call"))


def need_sandbox(dsh):
    if not dsh.run(dsh.ctx.get(SANDBOX).backend):
        cannot_run("this sandbox does not work here")


def eventually(condition, seconds=20):
    """Wait for a condition to hold, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value


class Sleeper:
    """A `sleep` command that can be told from any other."""

    def __init__(self):
        self.argv = ["sleep", f"60.{random.SystemRandom().randrange(10**9)}"]

    def __str__(self):
        return " ".join(self.argv)

    def count(self):
        return sum(each.info["cmdline"] == self.argv for each in psutil.process_iter(["cmdline"]))

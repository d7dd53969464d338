"""Measures what taking a command back costs."""

import subprocess
import time

from support.commands import bash

from .rig import milliseconds


def large_repository(subject, options):
    """What the snapshots for /undo add to a command: its turn with them, less the same turn without."""
    desk = subject.desk

    def git(*arguments):
        identity = ["-c", "user.name=a", "-c", "user.email=a@example.com", "-c", "gc.auto=0"]
        subprocess.run(
            ["git", *identity, *arguments], cwd=desk.workspace, env=desk.env, capture_output=True, check=True
        )

    def turn(editor, command):
        subject.server.script = [bash(command)]
        return milliseconds(editor.prompt)

    for number in range(options.files):
        desk.file(f"src/{number // 1000}/{number // 20}/{number}.txt", f"The file {number}.\n" * 30)
    time.sleep(1)  # git reads a file again and again while it is as new as the index
    for arguments in (["init"], ["add", "-A"], ["commit", "-m", "Start"], ["status"]):
        git(*arguments)
    watched = subject.start().open()
    yield f"The first command in {options.files:,} files, ms", turn(watched, "true")
    off = desk.root / "off.yml"
    off.write_text("- {id: undo, config: {snapshots: false}}")
    subject.command += ["--patch", str(off)]
    unwatched = subject.start().open()
    for label, command in (("reads", "true"), ("changes a file", "echo more >>src/0/0/0.txt")):
        for _ in range(11):
            yield "`git status` there, ms", milliseconds(lambda: git("status"))
            yield f"Snapshots for a command that {label}, ms", turn(watched, command) - turn(unwatched, "true")


MEASUREMENTS = [large_repository]

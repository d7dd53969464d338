"""Measures heavy but ordinary work, whose cost should grow no faster than its job."""

import base64
import io
import json
import os
import random
import shutil
import time
from contextlib import suppress

import PIL.Image
import psutil

from dsh_acp.testing import call
from support.editor import Refused

from .rig import answer_times, megabytes, milliseconds, opened, peak_megabytes, turn


def after_reading(subject, name, text):
    subject.desk.file(name, text)
    editor = opened(subject)
    turn(subject, editor, call("read", file_path=name, limit=5))
    return editor


def timed(label, subject, editor, *moves):
    with answer_times(editor) as times:
        took = turn(subject, editor, *moves)
    yield f"{label}, ms", took
    yield f"{label}: longest wait of a cancel, ms", max(times)


def stored_megabytes(subject):
    return sum(path.stat().st_size for path in subject.desk.home.glob("sessions/*/*")) / 2**20


def like_blocks(subject, options):
    block = "def handler():\n    value = load()\n    if value:\n        return old(value)\n    return None\n\n"
    for lines in (2700, 27_000, 270_000):
        editor = after_reading(subject, "blocks.py", block * (lines // 6))
        edit = call("edit", file_path="blocks.py", old_string="old(", new_string="new(", replace_all=True)
        yield from timed(f"`replace_all` in {lines:,} lines of like blocks", subject, editor, edit)


def missed_edit(subject, options):
    numbers = random.Random(0)

    def row():
        return ", ".join(f"{numbers.random():.4f}" for _ in range(24))

    for rows in (5000, 50_000):
        editor = after_reading(subject, "table.csv", "\n".join(row() for _ in range(rows)))
        edit = call("edit", file_path="table.csv", old_string=row(), new_string="0")
        yield from timed(f"An edit that misses in {rows:,} rows of numbers", subject, editor, edit)


def long_lines(subject, options):
    for number in range(300):
        subject.desk.file(f"bundles/{number}.js", ("the quick brown fox " * 100 + "\n") * 250)
    editor = opened(subject)
    idle = peak_megabytes(editor)
    yield from timed("`grep` in 300 files of long lines", subject, editor, call("grep", pattern="the"))
    yield "Its peak over the idle process, MB", peak_megabytes(editor) - idle


def ignore_rules(subject, options):
    desk = subject.desk
    for number in range(20_000):
        desk.file(f"src/{number // 1000}/{number // 20}/file{number}.txt", "a\n")
    folders = desk.env["PATH"].split(os.pathsep)
    desk.env["PATH"] = os.pathsep.join(each for each in folders if not shutil.which("rg", path=each))
    editor = opened(subject)
    forms = ("*.ext{}", "build{}/", "/docs/out{}", "cache{}*", "**/tmp{}/*.log", "name{}.lock", "*.py[co]{}", "!keep{}")
    for count in (0, 200, 2000):
        desk.file(".gitignore", "\n".join(forms[number % len(forms)].format(number) for number in range(count)))
        for _ in range(3):
            took = turn(subject, editor, call("glob", pattern="*.md"), call("glob", pattern="*.txt"))
            yield f"Two searches of 20,000 files with {count:,} ignore rules and no `rg`, ms", took


def many_skills(subject, options):
    for number in range(500):
        text = f"---\ndescription: Does the task {number}, in the way that this team likes.\n---\nSteps.\n"
        subject.desk.file(f".claude/skills/task-{number}/SKILL.md", text)
        subject.desk.file(f".claude/agents/agent-{number // 10}.md", text)
    time.sleep(2)  # a file that has just been saved is read again
    editor = subject.start()
    times = [milliseconds(editor.open) for _ in range(10)]
    yield "500 skills and 50 agents: the first session opens, ms", times[0]
    yield "The tenth opens, ms", times[-1]
    for _ in range(21):
        yield "A turn there, ms", turn(subject, editor)
    yield "Lists of commands sent to the ten", len(editor.updates("available_commands_update"))
    before = sum(psutil.Process(editor.process.pid).cpu_times()[:2])
    time.sleep(4)
    yield "The ten left idle, % of a core", (sum(psutil.Process(editor.process.pid).cpu_times()[:2]) - before) * 25


def long_line(subject, options):
    words = random.Random(0)
    editor = after_reading(subject, "data.json", "".join(f'"k{n}":{words.random():.9f},' for n in range(50_000)))

    def edit(number):
        return call("edit", file_path="data.json", old_string=f'"k{number}"', new_string=f'"key{number}"')

    turn(subject, editor, *map(edit, range(5)))
    memory, stored, messages = megabytes(editor), stored_megabytes(subject), len(editor.messages)
    yield "A small edit of a line of 1 MB, ms", turn(subject, editor, *map(edit, range(1000, 41_000, 1000))) / 40
    yield "What each keeps in memory, KB", (megabytes(editor) - memory) * 1024 / 40
    yield "What each adds to the log, KB", (stored_megabytes(subject) - stored) * 1024 / 40
    yield "What each sends to the editor, KB", len(str(editor.messages[messages:])) / 1024 / 40


def huge_prompts(subject, options):
    noise = PIL.Image.frombytes("RGB", (5000, 4000), os.urandom(60_000_000))
    noise.save(png := io.BytesIO(), "png", compress_level=0)
    image = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(png.getvalue()).decode()}
    for label, block in (("A paste of 200 MB", "some words " * 18_200_000), ("An image of 60 MB", image)):
        editor = opened(subject)
        stored = stored_megabytes(subject)
        with suppress(Refused):
            editor.prompt("See this.", block)
        yield f"{label}: peak, MB", peak_megabytes(editor)
        editor.prompt()
        yield f"{label}: the next request, MB", len(subject.server.last.raw) / 2**20
        editor.close()
        yield f"{label}: added to the log, MB", stored_megabytes(subject) - stored
        again = subject.start().open("session/load", sessionId=editor.session)
        yield f"{label}: peak on reopening, MB", peak_megabytes(again)


def large_file(subject, options):
    text = "".join(f"line {number:07} of a large file\n" for number in range(500_000))
    for kind, content in (("", text), (" with CRLF", text.replace("\n", "\r\n")), (" with an emoji", text + "✅😀")):
        path = subject.desk.file("large.txt", content.encode())
        editor = opened(subject)
        idle = megabytes(editor)
        turn(subject, editor, call("read", file_path="large.txt", limit=5))
        for label, line in (
            (f"Editing one line of a 14 MB file{kind}", "0250000"),
            (f"A second edit{kind}", "0000007"),
        ):
            edit = call("edit", file_path="large.txt", old_string=f"line {line}", new_string="changed")
            yield from timed(label, subject, editor, edit)
        assert path.read_bytes().count(b"changed") == 2
        added = peak_megabytes(editor) - idle
        yield f"Peak over the idle process{kind}, in times the file", added * 2**20 / path.stat().st_size
        editor.close()


def large_buffer(subject, options):
    path = subject.desk.file("large.txt", "".join(f"line {number:07} of a large file\n" for number in range(500_000)))
    subject.desk.env["DSH_PERMISSION_MODE"] = "workspace-write"
    editor = subject.start()
    capabilities = {"fs": {"readTextFile": True, "writeTextFile": True}}
    editor.request("initialize", protocolVersion=1, clientCapabilities=capabilities)
    editor.handlers["fs/read_text_file"] = lambda params: {"content": path.read_text()}
    editor.handlers["fs/write_text_file"] = lambda params: path.write_text(params["content"]) and {}
    editor.open().prompt()
    idle = megabytes(editor)
    turn(subject, editor, call("read", file_path="large.txt", limit=5))
    edit = call("edit", file_path="large.txt", old_string="line 0250000", new_string="changed")
    yield "Editing one line of a 14 MB file through the editor, ms", turn(subject, editor, edit)
    assert editor.sent("fs/write_text_file")
    added = peak_megabytes(editor) - idle
    yield "Peak over the idle process through the editor, in times the file", added * 2**20 / path.stat().st_size


def other_tools(subject, options):
    """Each of these once grew faster than its job, or held up a cancel."""
    desk = subject.desk
    editor = after_reading(subject, "mixed.txt", b"a\r\nold\nb\n" * 100_000)
    edit = call("edit", file_path="mixed.txt", old_string="old", new_string="n\nm", replace_all=True)
    yield from timed("100,000 replacements among mixed line ends", subject, editor, edit)
    editor = after_reading(subject, "curly.txt", "it’s — a “line”\n" * 100_000)
    idle = peak_megabytes(editor)
    edit = call("edit", file_path="curly.txt", old_string="it's - a", new_string="it's - the", replace_all=True)
    yield from timed("100,000 replacements of look-alike text", subject, editor, edit)
    yield "Their peak over the idle process, MB", peak_megabytes(editor) - idle
    for number in range(2000):
        desk.file(f"many/{number}.txt", "hello\n")
    denied = [f"Read(secret{number}/**)" for number in range(300)]
    desk.patch(json.dumps([{"id": "permission", "config": {"deny": denied}}]))
    search = call("grep", pattern="hello", path="many")
    yield from timed("`grep` in 2,000 files under 300 deny rules", subject, opened(subject), search)


MEASUREMENTS = [
    like_blocks,
    missed_edit,
    long_lines,
    ignore_rules,
    many_skills,
    long_line,
    huge_prompts,
    large_file,
    large_buffer,
    other_tools,
]

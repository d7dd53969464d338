"""Measures one very long session, and very many short ones."""

import json
import random
import shutil
import subprocess
import time
from pathlib import Path

import zstandard

from dsh_acp.testing import call, say

from .rig import megabytes, milliseconds, peak_megabytes

STEPS = 10_000
STEPS_A_TURN = 25
SESSIONS = 10_000
WORDS = sorted(set(Path(json.__file__).read_text().split()))


def prose(dice, words):
    """Return text that does not compress better than real text does."""
    return " ".join(dice.choices(WORDS, k=words))


def huge_session(subject, options):
    """Each step reads another file of 1 KB, and the history is compacted at 100,000 tokens."""
    desk = subject.desk
    server = subject.server
    desk.patch("- {id: compaction-basic, config: {thresholdTokens: 100000}}")
    dice = random.Random(0)
    files = [desk.file(f"{n}.txt", "\n".join(prose(dice, 5) for _ in range(28))) for n in range(STEPS)]
    wanted = []

    def answer(request):
        server.requests.clear()
        if b"<transcript>" in request.raw[:1000] or not wanted:
            return say("I have read many files.")
        return call("read", file_path=str(wanted.pop()))

    server.fallback = answer
    editor = subject.start().open()
    for done in range(0, STEPS, STEPS_A_TURN):
        if done == 100:
            yield "Memory at step 100, MB", megabytes(editor)
        wanted += files[done : done + STEPS_A_TURN]
        editor.prompt()
        editor.messages.clear()
    yield f"Memory at step {STEPS:,}, MB", megabytes(editor)
    editor.close()
    for method in ("session/load", "session/resume") * 3:
        again = subject.start()
        took = milliseconds(again.open, method, sessionId=editor.session) + milliseconds(again.prompt)
        yield f"`{method}` and a turn, ms", took
        yield f"Peak memory after `{method}`, MB", peak_megabytes(again)
        again.close()


def many_sessions(subject, options):
    """Each is a copy of one stored session of five turns, with texts of its own."""
    desk = subject.desk
    editor = subject.start().open()
    for _ in range(5):
        subject.server.script = [say("@reply")]
        editor.prompt("@prompt")
    editor.close()
    log = desk.home / "sessions" / editor.session / "session.jsonl.zstd"
    with zstandard.ZstdDecompressor().stream_reader(log.read_bytes(), read_across_frames=True) as reader:
        template = reader.read().decode()
    dice = random.Random(0)
    for number in range(SESSIONS):
        text = template.replace(editor.session, f"s{number}")
        text = text.replace("@prompt", json.dumps(f"Mend ticket{number}x. {prose(dice, 30)}")[1:-1])
        while "@reply" in text:
            text = text.replace("@reply", json.dumps(prose(dice, 100))[1:-1], 1)
        for path, data in (
            (desk.home / "sessions" / f"s{number}" / log.name, zstandard.compress(text.encode())),
            (desk.root / "plain" / f"s{number}" / "session.jsonl", text.encode()),
        ):
            path.parent.mkdir(parents=True)
            path.write_bytes(data)

    def every_page(editor):
        page = editor.request("session/list")
        while page.get("nextCursor"):
            page = editor.request("session/list", cursor=page["nextCursor"])

    def search(editor):
        """A search that runs out of time says so, and the next one goes on where it stopped."""
        subject.server.script = [call("session_search", query="ticket77x")]
        took = milliseconds(editor.prompt)
        answer = editor.calls()[-1]["content"][0]["content"]["text"]
        if "Time ran out" in answer:
            return took + search(editor)
        assert "Session s77 " in answer
        return took

    time.sleep(2)  # a log that has just changed is not indexed
    editor = subject.start().open()
    yield f"The first list of {SESSIONS:,} sessions ever, ms", milliseconds(lambda: editor.request("session/list"))
    yield "The first search ever, ms", search(editor)
    for _ in range(3):
        editor = subject.start().open()
        yield "Every page of the list, in a new process, ms", milliseconds(every_page, editor)
        yield "A search, in a new process, ms", search(subject.start().open())
        if shutil.which("rg"):
            command = ["rg", "--ignore-case", "ticket77x", desk.root / "plain"]
            yield "`rg` on the same text, ms", milliseconds(subprocess.run, command, capture_output=True)


MEASUREMENTS = [huge_session, many_sessions]

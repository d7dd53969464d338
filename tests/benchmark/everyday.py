"""Measures what every agent does, so that peers can stand beside dsh."""

import threading
import time
from itertools import pairwise
from statistics import median

from dsh_acp.testing import call, say
from dsh_acp.text.encoding import to_json
from support.commands import eventually
from support.terminal import Terminal

from .rig import megabytes, milliseconds

STEPS_A_TURN = 25
CHAT_READY = {"dsh": "/help", "opencode": "Ask anything"}  # the harness has no chat in the terminal


def short_session(subject, options):
    server = subject.server
    ready = milliseconds(lambda: subject.start().open())
    editor = subject.desk.editors[-1]
    yield "Start to an open session, ms", ready
    yield "Start to the first answer, ms", ready + milliseconds(editor.prompt)
    prompts = ([each.body.get(key) for key in ("system", "tools", "messages")] for each in server.requests)
    yield "The first prompt with its tools, KB", max(len(to_json(each)) for each in prompts) / 1000
    yield "Memory after one turn, MB", megabytes(editor)
    yield "A turn, ms", median(milliseconds(editor.prompt) for _ in range(20))

    held, asked = threading.Event(), len(server.requests)
    server.script = [lambda request: held.wait(30) and say("Too late.")]
    turn = editor.start_prompt()
    eventually(lambda: len(server.requests) > asked)
    time.sleep(0.2)
    yield "Cancel, ms", milliseconds(lambda: (editor.cancel(), turn.result(30)))
    held.set()


def chat(subject, options):
    """The prompt is ready once a key that is pressed shows up in it."""
    if subject.name not in CHAT_READY:
        return
    began = time.perf_counter()
    terminal = Terminal(subject.command[:1], subject.desk.env, subject.desk.workspace)
    try:
        for text, keys in ((CHAT_READY[subject.name], "§"), ("§", "")):
            while text not in terminal.raw:
                assert time.perf_counter() - began < 60, terminal.text
                terminal.read()
            terminal.type(keys)
        yield "Start to the chat's prompt, ms", (time.perf_counter() - began) * 1000
    finally:
        terminal.child.close(force=True)


def long_session(subject, options):
    server, editor, arrivals = subject.server, subject.start().open(), []
    parameter = "filePath" if subject.name == "opencode" else "file_path"

    def read_another(request):
        arrivals.append(time.perf_counter())
        server.requests.clear()
        return call("read", **{parameter: next(files)})

    files = iter(
        [subject.desk.file(f"{n}.txt", f"Line of the file {n:06}, as filler.\n" * 30) for n in range(options.steps)]
    )
    turns = []
    editor.prompt()  # a peer may ask the model for a title, which is no step
    time.sleep(1)
    for _ in range(options.steps // STEPS_A_TURN):
        server.script, arrivals[:] = [read_another] * STEPS_A_TURN, []
        editor.start_prompt().result(600)
        turns.append(median(1000 * (after - before) for before, after in pairwise(arrivals)))
    assert b"file 000000" in server.last.raw, "the start of the history was dropped"
    yield "An early step, ms", median(turns[:3])
    yield f"Step {options.steps:,}, ms", median(turns[-3:])
    yield "Memory by then, MB", megabytes(editor)
    editor.close()
    again = subject.start()
    method = "session/load" if again.info["agentCapabilities"].get("loadSession") else "session/resume"
    yield "Reopening that session, ms", milliseconds(lambda: again.open(method, sessionId=editor.session))

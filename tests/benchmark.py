"""Times dsh, and any peers, as an editor feels them. The model is scripted, and answers at once.

python tests/benchmark.py [--steps 1000] [--harness PROGRAM] [--opencode PROGRAM]
"""

import argparse
import json
import shutil
import subprocess
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from statistics import median

import psutil

from dsh_acp.testing import call, say, together
from dsh_acp.text.encoding import to_json
from support.browser import Tab, WebServer, chromium
from support.commands import bash, eventually
from support.editor import Desk, Editor
from support.model_server import ModelServer
from support.programs import DSH
from support.terminal import Terminal

STEPS_A_TURN = 25
CHAT_READY = {"dsh": "/help", "opencode": "Ask anything"}  # the harness has no chat in the terminal
OPEN_NEWEST = """async () => {
    const began = performance.now();
    document.querySelector(".list .open").click();
    while (!document.querySelector(".call")) await new Promise(requestAnimationFrame);
    await new Promise(requestAnimationFrame);
    return performance.now() - began;
}"""
SCROLL_UP = """async () => {
    const frames = [];
    for (let before = await new Promise(requestAnimationFrame); frames.length < 600; ) {
        document.querySelector(".thread").scrollTop -= 120;
        const now = await new Promise(requestAnimationFrame);
        frames.push(now - before);
        before = now;
    }
    return frames;
}"""


class UncheckedEditor(Editor):
    def _check(self, method, payload):
        """Checking each message against the schema would be timed too."""


class Subject:
    def __init__(self, name, program, desk):
        self.name, self.desk, self.server = name, desk, desk.server
        self.command = [program, "acp"] if name == "opencode" else [program, "--profile", "acp"]
        if name == "opencode":
            model = {"limit": {"context": 10**6, "output": 8000}}
            server = {
                "npm": "@ai-sdk/openai-compatible",
                "options": {"baseURL": self.server.url},
                "models": {"m": model},
            }
            config = {"provider": {"p": server}, "enabled_providers": ["p"], "model": "p/m", "snapshot": False}
            desk.env |= {"OPENCODE_CONFIG_CONTENT": json.dumps(config)}
            off = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
            desk.env |= {f"OPENCODE_DISABLE_{part}": "1" for part in off}

    def start(self):
        editor = UncheckedEditor(self.command, self.desk.env, self.desk.workspace)
        self.desk.editors.append(editor)
        editor.info = editor.request("initialize", protocolVersion=1, clientCapabilities={})
        return editor


@contextmanager
def subject_on_a_used_home(name, program):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as root, ModelServer() as server:
        subject = Subject(name, program, Desk(Path(root).resolve(), server))
        try:
            editor = subject.start().open()
            editor.prompt()
            editor.close()
            yield subject
        finally:
            for editor in subject.desk.editors:
                editor.close(kill=True)


def milliseconds(action):
    began = time.perf_counter()
    action()
    return (time.perf_counter() - began) * 1000


def megabytes(editor):
    process = psutil.Process(editor.process.pid)
    return sum(each.memory_info().rss for each in (process, *process.children(recursive=True))) / 2**20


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


def large_repository(subject, options):
    """What the snapshots for /undo add to a command: its turn with them, less the same turn without."""
    if subject.name != "dsh":
        return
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


def browser_thread(subject, options):
    """Opens a thread of 5,000 calls that no process holds, in a new tab, and scrolls up by 120 pixels a frame."""
    if subject.name != "dsh" or not shutil.which("chromium"):
        return
    desk = subject.desk
    desk.file("a.txt", "alpha\n")
    editor = subject.start().open()
    for turn in range(20):
        calls = [call("read", file_path="a.txt", limit=turn * 250 + n + 1) for n in range(250)]
        desk.server.script = [together(say("I read **on**."), *calls[n : n + 10]) for n in range(0, 250, 10)]
        editor.start_prompt().result(600)
        desk.server.requests.clear()
    editor.close()
    with chromium() as browser, WebServer(desk) as web:
        tab = Tab(browser.new_context(), web.url)
        tab.sessions.locator(".name").first.wait_for()
        yield "Opening 5,000 calls in the browser, ms", tab.page.evaluate(OPEN_NEWEST)
        frames = sorted(tab.page.evaluate(SCROLL_UP))
        yield "A frame while it scrolls, median, ms", median(frames)
        yield "A frame while it scrolls, 95th percentile, ms", frames[len(frames) * 95 // 100]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5, help="of the short session")
    parser.add_argument("--steps", type=int, default=1000, help="of the long session")
    parser.add_argument("--files", type=int, default=50_000, help="of the large repository")
    for peer in ("harness", "opencode"):
        parser.add_argument(f"--{peer}", type=lambda path: Path(path).absolute(), metavar="PROGRAM")
    options = parser.parse_args()
    given = {"dsh": DSH, "harness": options.harness, "opencode": options.opencode}
    programs, samples = {name: path for name, path in given.items() if path}, defaultdict(lambda: defaultdict(list))
    for session in [short_session, chat] * options.rounds + [long_session, large_repository, browser_thread]:
        for name, program in programs.items():
            with subject_on_a_used_home(name, program) as subject:
                for figure, value in session(subject, options):
                    samples[figure][name].append(value)
    print(f"| | {' | '.join(programs)} |\n|---|{'--:|' * len(programs)}")
    for figure, row in samples.items():
        cells = [f"{median(row[name]):,.1f}" if name in row else "" for name in programs]
        print(f"| {figure} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()

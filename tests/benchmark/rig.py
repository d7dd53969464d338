"""Starts an agent on a home of its own, and reads the clock and the memory."""

import json
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from support.editor import Desk, Editor, Refused
from support.model_server import ModelServer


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


def opened(subject):
    subject.desk.env["DSH_PERMISSION_MODE"] = "workspace-write"
    editor = subject.start().open()
    editor.prompt()
    return editor


def turn(subject, editor, *moves):
    subject.server.script = list(moves)
    return milliseconds(editor.prompt)


@contextmanager
def answer_times(editor):
    """Keep sending a request that costs nothing. Its slowest answer is the longest that a cancel would have waited."""
    times = []
    done = threading.Event()

    def ping():
        with suppress(Refused):
            editor.request("_nothing")

    def keep_pinging():
        while not times or not done.wait(0.005):
            times.append(milliseconds(ping))

    thread = threading.Thread(target=keep_pinging)
    thread.start()
    try:
        yield times
    finally:
        done.set()
        thread.join()


def milliseconds(action, /, *arguments, **named):
    began = time.perf_counter()
    action(*arguments, **named)
    return (time.perf_counter() - began) * 1000


def megabytes(editor):
    process = psutil.Process(editor.process.pid)
    return sum(each.memory_info().rss for each in (process, *process.children(recursive=True))) / 2**20


def peak_megabytes(editor):
    """Return the most memory that the process has held. Only Linux keeps that figure."""
    status = Path(f"/proc/{editor.process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024

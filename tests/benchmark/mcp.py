"""Measures what a talkative MCP server costs."""

import json
import sys
from pathlib import Path

from dsh_acp.testing import call
from support.commands import eventually

from .rig import milliseconds

NOTES = 10_000
SERVER = Path(__file__).parents[1] / "support/mcp_server.py"


def progress_notes(subject, options):
    server = {"name": "s", "command": sys.executable, "args": [str(SERVER), "stdio"], "env": []}
    editor = subject.start().open(mcpServers=[server])
    eventually(lambda: editor.prompt() and b"mcp__s__chatter" in subject.server.last.raw, 60)
    for notes in (NOTES // 10, NOTES):
        editor.messages.clear()
        subject.server.script = [call("mcp__s__chatter", notes=notes)]
        yield f"A call with {notes:,} progress notes, ms", milliseconds(editor.prompt)
        yield f"Sent to the editor for {notes:,} notes, KB", len(json.dumps(editor.messages)) / 1024


MEASUREMENTS = [progress_notes]

"""Whole trials in real Harbor, with a scripted model. DSH_TEST_HARBOR names the program; uv and bwrap are needed."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from dsh_acp.seams.llm import Reply
from dsh_acp.testing import call
from support.commands import bash

HARBOR = os.environ.get("DSH_TEST_HARBOR", "")
MODEL = "anthropic/claude-that-no-picker-lists"
VERIFIER = r"""#!/bin/sh
printf 'rate\r\n21\r\n' | cmp - /app/rate.txt
echo $((1 - $?)) > /logs/verifier/reward.txt
"""
TASK = {
    "instruction.md": "Set the rate in rate.txt to 21.",
    "task.toml": 'version = "1.0"\n',
    "environment/app/rate.txt": "rate\r\n19\r\n",
    "tests/test.sh": VERIFIER,
}
GUARD = """
from dsh_acp import PRE_EXECUTE, ToolError, plugin

@plugin()
def apply(ctx):
    async def refuse(call, next):
        if call.intent.change:
            raise ToolError("FROZEN", "No edits.")
        await next(call)

    ctx.on(PRE_EXECUTE, refuse)
"""


@pytest.mark.timeout(600)
def test_two_variants_are_run_and_compared(desk):
    for name, text in TASK.items():
        desk.file(f"tasks/rate/{name}", text.encode())
    desk.file("guard.py", GUARD)
    desk.file("frozen.yml", "- insert: [{id: guard, name: ./guard.py}]")
    edit = call("edit", file_path="rate.txt", old_string="19", new_string="21")
    desk.server.script = [call("read", file_path="rate.txt"), edit, bash("env"), Reply("Done.")] * 2
    env = {
        **{name: value for name, value in os.environ.items() if name.startswith(("SSL_", "UV_"))},
        **desk.env,
        "PATH": os.environ["PATH"],
        "PYTHONPATH": str(Path(__file__).parent),
        "ANTHROPIC_API_KEY": "key-of-the-trial",
        "ANTHROPIC_BASE_URL": desk.server.url,
        "HARBOR_TELEMETRY": "off",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    }
    command = [sys.executable, "-m", "dsh_acp", "eval", "tasks", "--model", MODEL, "--compare", "frozen.yml"]
    command += ["--harbor", HARBOR, "--env", "bubblewrap_environment:Bubblewrap", "--quiet"]
    done = subprocess.run(command, env=env, cwd=desk.workspace, capture_output=True, text=True)
    print(done.stdout)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Better with default: rate" in done.stdout
    assert {request.body["model"] for request in desk.server.requests} == {MODEL.partition("/")[2]}

    (path,) = desk.workspace.glob("evals/*/default/*/agent/trajectory.json")
    steps = json.loads(path.read_text())["steps"]
    assert [each["function_name"] for step in steps for each in step.get("tool_calls", ())] == ["read", "edit", "bash"]
    validator = [Path(HARBOR).with_name("python"), "-m", "harbor.utils.trajectory_validator", path]
    subprocess.run(validator, env=env, check=True)
    stored = [path for path in desk.workspace.glob("evals/**/*") if path.is_file()]
    assert [path for path in stored if b"key-of-the-trial" in path.read_bytes()] == []

import os
import signal
import subprocess
import sys
import threading

import anyio
import psutil
import pytest

from dsh_acp import AsyncDeepSeekHarness, AuthRequired, DeepSeekHarness, ServerExited, TurnFailed, UsageError
from dsh_acp.testing import call, say, together
from support.commands import eventually
from support.model_server import BREAK, chunk, failure, stream


@pytest.fixture
def options(desk, monkeypatch):
    monkeypatch.setattr(os, "environ", {**desk.env, "PATH": "/usr/bin:/bin"})  # no dsh on it
    before = set(psutil.Process().children(recursive=True))
    yield {"cwd": desk.workspace}
    assert eventually(lambda: set(psutil.Process().children(recursive=True)) <= before)


def server_process():
    return next(child for child in psutil.Process().children() if "--profile=sdk" in child.cmdline())


def test_a_run_returns_the_answer_the_usage_and_the_updates(desk, options):
    desk.server.script = [together(say("Writing."), call("write", file_path="a.txt", content="alpha\n")), say("Made.")]
    seen = []
    with DeepSeekHarness(**options) as harness:
        result = harness.run("Go.", on_update=lambda update: seen.append((update, threading.current_thread())))
    assert (result.final_response, result.stop_reason, result.usage["output"]) == ("Made.", "end_turn", 10)
    assert (desk.workspace / "a.txt").read_text() == "alpha\n"
    assert seen == [(update, threading.current_thread()) for update in result.events]
    assert {"tool_call", "agent_message_chunk"} <= {update["sessionUpdate"] for update in result.events}


def test_a_retried_reply_is_not_doubled(desk, options):
    desk.patch("- {id: llm-retry, config: {initialDelayMs: 1}}")
    desk.server.script = [stream(chunk(content="Half"), BREAK), say("Whole.")]
    with DeepSeekHarness(**options) as harness:
        assert harness.run("Go.").final_response == "Whole."


def test_only_a_named_session_goes_on(desk, options):
    with DeepSeekHarness(**options) as harness:
        harness.run("first-question", session_id="nightly")
        harness.run("a stranger")
        assert b"first-question" not in desk.server.last.raw
        with DeepSeekHarness(**options) as other:
            assert other.run("second-question", session_id="nightly").session_id == "nightly"
            assert b"first-question" in desk.server.last.raw
            harness.run("third", session_id="nightly")  # it joins the other process
            assert b"second-question" in desk.server.last.raw


@pytest.mark.parametrize("name", ["../out", "/tmp/out", "a/b", "..", "", "a\0b", "x" * 300])
def test_a_name_cannot_leave_the_sessions_folder(desk, options, name):
    with DeepSeekHarness(**options) as harness, pytest.raises(UsageError):
        harness.run("Go.", session_id=name)
    assert not list(desk.root.rglob("session.*"))


@pytest.mark.parametrize(
    ("chosen", "model", "path"),
    [
        ({"provider": "anthropic", "model": "a/b"}, "a/b", "/v1/messages"),
        ({"provider": "deepseek-official"}, "deepseek-flash", "/chat/completions"),
        ({"model": "deepseek-v4-pro"}, "deepseek-v4-pro", "/chat/completions"),
        ({"model": "anthropic/small"}, "small", "/v1/messages"),
    ],
)
def test_provider_and_model_are_each_optional(desk, options, chosen, model, path):
    with DeepSeekHarness(**options, **chosen, env={"ANTHROPIC_API_KEY": "sk-other"}) as harness:
        harness.run("Go.")
        assert "sk-other" not in repr(harness)
    assert (desk.server.last.body["model"], desk.server.last.path) == (model, path)


def test_max_tokens_and_patches_keep_the_users_config(desk, options):
    desk.patch("- {id: llm-deepseek, config: {models: [mine]}}")
    patch = desk.file("no shell.yml", "- {id: tool-bash, disabled: true}")
    with DeepSeekHarness(**options, profile="sdk-minimal", max_tokens=321, patches=[patch]) as harness:
        harness.run("Go.")
    body = desk.server.last.body
    assert (body["model"], body["max_tokens"]) == ("mine", 321)
    assert [tool["function"]["name"] for tool in body["tools"]] == ["read", "write", "edit"]


@pytest.mark.parametrize(("answer", "written"), [(None, False), (lambda c: "no", False), (lambda c: True, True)])
def test_only_true_approves(desk, options, answer, written):
    desk.server.script = [call("write", file_path="a.txt", content="alpha\n")]
    with DeepSeekHarness(**options, mode="ask") as harness:
        result = harness.run("Go.", on_approval=answer)
    assert (desk.workspace / "a.txt").exists() == written
    assert [each["content"][0]["newText"] for each in result.denied] == ([] if written else ["alpha\n"])


def test_an_error_in_a_callback_ends_the_turn_and_reaches_the_caller(desk, options):
    desk.server.script = [call("write", file_path="a.txt", content="alpha\n")]
    with DeepSeekHarness(**options, mode="ask") as harness:
        with pytest.raises(ZeroDivisionError):
            harness.run("Go.", session_id="s", on_approval=lambda call: 1 / 0)
        again = harness.run("Again.", session_id="s")
    assert again.final_response == "Done." and not any("toolCallId" in update for update in again.events)
    assert not (desk.workspace / "a.txt").exists()


def test_a_timeout_cancels_the_turn(desk, options):
    desk.server.script = [stream(chunk(content="So far"), never := threading.Event())]
    with DeepSeekHarness(**options) as harness:
        assert harness.run("Go.", timeout=0.5).stop_reason == "cancelled"
    never.set()


def test_errors_are_typed(desk, options):
    with pytest.raises(UsageError, match="no profile 'nope'"), DeepSeekHarness(**options, profile="nope"):
        pass
    with pytest.raises(UsageError, match="maxTokens"), DeepSeekHarness(**options, max_tokens=0):
        pass
    with pytest.raises(AuthRequired, match="ANTHROPIC_API_KEY"), DeepSeekHarness(**options, provider="anthropic") as h:
        h.run("Go.")
    with DeepSeekHarness(**options) as harness:
        desk.server.script = [failure(402, "Insufficient Balance"), lambda request: server_process().kill() or say("")]
        with pytest.raises(TurnFailed, match="Insufficient Balance"):
            harness.run("Go.")
        for _ in range(2):
            with pytest.raises(ServerExited):
                harness.run("Go.")


@pytest.mark.parametrize("ending", ["pass", f"os.kill(os.getpid(), {signal.SIGKILL:d})"])
def test_a_program_that_never_closes_leaves_no_process(desk, ending):
    desk.file("anyio.py", "raise SystemExit('the workspace is on the path')")
    program = (
        "import os, psutil; from dsh_acp import DeepSeekHarness; harness = DeepSeekHarness(); harness.run('Go.'); "
        f"print(psutil.Process().children()[0].pid, flush=True); {ending}"
    )
    done = subprocess.run([sys.executable, "-P", "-c", program], env=desk.env, cwd=desk.workspace, capture_output=True)
    assert done.stderr == b""
    pid = int(done.stdout)
    assert eventually(
        lambda: all(p.pid != pid or p.info["status"] == "zombie" for p in psutil.process_iter(["status"]))
    )


@pytest.mark.anyio
async def test_async_runs_go_on_at_once(desk, options):
    met, answers = threading.Barrier(3, timeout=20), {}

    def echo(request):
        met.wait()
        return say(request.body["messages"][-1]["content"][-1:])

    async def ask(name):
        answers[name] = (await harness.run(name)).final_response

    desk.server.fallback = echo
    async with AsyncDeepSeekHarness(**options) as harness, anyio.create_task_group() as tasks:
        for name in "abc":
            tasks.start_soon(ask, name)
    assert answers == {"a": "a", "b": "b", "c": "c"}
    with pytest.raises(UsageError, match="async with"):
        await harness.run("Too late.")

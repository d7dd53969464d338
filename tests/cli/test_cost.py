"""Cost in each place that shows it, and the limit on it."""

import json

import pytest

from dsh_acp import DeepSeekHarness
from dsh_acp.seams.llm import Reply, Usage
from dsh_acp.testing import call
from support.model_server import failure

# A request of PAID costs $1 on `dear`, and a cent on `cheap`.
PAID = Usage(1000, 100, 500, 200)
PRICES = """
- id: llm-deepseek
  config:
    models:
      - {id: dear, price: {input: 1000, output: 3000, cached: 200, cacheWrite: 1500}}
      - {id: cheap, price: {input: 10, output: 30, cached: 2, cacheWrite: 15}}
"""
LOOK = call("glob", pattern="*")._replace(usage=PAID)
DELEGATE = call("subagent", description="Look", prompt="Look around.")._replace(usage=PAID)


@pytest.fixture
def desk(desk):
    desk.patch(PRICES)
    desk.server.fallback = Reply("Done.", usage=PAID)
    return desk


def result_of(done):
    return json.loads(done.stdout.splitlines()[-1])


def models_asked(desk):
    return [request.body["model"] for request in desk.server.requests]


def test_a_run_ends_with_its_totals_and_counts_a_cheaper_subagent(desk):
    desk.patch(PRICES + "- {id: subagent, config: {model: deepseek-official/cheap}}")
    desk.server.script = [DELEGATE, LOOK]
    done = desk.run("--json", "Go")
    result = result_of(done)
    assert (models_asked(desk), result["cost"]) == (["dear", "cheap", "cheap", "dear"], pytest.approx(2.02))
    totals = f"dsh: session {result['sessionId']}, 4,000 tokens in (2,000 cached), 400 out, cost $2.02"
    assert done.stderr.splitlines()[-1] == totals


def test_an_unknown_part_makes_the_sum_unknown(desk):
    desk.patch(PRICES + "- {id: subagent, config: {model: openai/home-made}}")
    desk.server.script = [DELEGATE]
    done = desk.run("--json", "Go")
    assert result_of(done)["cost"] is None and done.stderr.endswith("cost unknown\n")
    assert desk.run("usage").stdout.endswith("Total: $2.00 + unknown\n")


def test_a_failed_run_on_a_model_without_a_price_is_not_shown_as_free(desk):
    desk.server.script = [failure(400, "No")]
    done = desk.run("--json", "--model", "openai/home-made", "Go")
    assert (done.returncode, result_of(done)["cost"]) == (1, None) and done.stderr.endswith("cost unknown\n")


def test_a_sessions_requests_share_one_cache_key(desk):
    desk.patch("- {id: llm-openai, config: {api: responses}}")
    session = result_of(desk.run("--json", "--model", "openai/gpt-6-sol", "Go"))["sessionId"]
    desk.run("--session", session, "Go on")
    assert [request.body["prompt_cache_key"] for request in desk.server.requests] == [session] * 2


def test_the_editor_and_status_count_a_cheaper_summary(desk):
    desk.patch(PRICES + "- {id: compaction-basic, config: {model: deepseek-official/cheap}}")
    editor = desk.open()
    for prompt in ("One.", "/compact", "/status"):
        editor.prompt(prompt)
    assert models_asked(desk) == ["dear", "cheap"]
    assert editor.updates("usage_update")[-1]["cost"] == {"amount": 1.01, "currency": "USD"}
    assert "**Cost:** $1.01" in editor.text() and "400 written to the cache" in editor.text()


def test_the_sdk_has_each_turns_cost_and_picks_an_effort(desk):
    with DeepSeekHarness(cwd=desk.workspace, env=desk.env, effort="max") as harness:
        assert [harness.run("Go", session_id="one").cost for _ in range(2)] == [1, 1]
    assert desk.server.last.body["reasoning_effort"] == "max"


def test_the_limit_stops_a_subagent_too_and_counts_only_this_run(desk):
    session = result_of(desk.run("--json", "Go"))["sessionId"]
    desk.server.script = [DELEGATE]
    desk.server.fallback = LOOK
    done = desk.run("--json", "--session", session, "--max-cost", "$2.50", "Go on")
    assert (done.returncode, len(desk.server.requests), result_of(done)["cost"]) == (3, 4, 3)
    assert "The run has cost $3.00, and --max-cost is $2.50." in done.stderr
    reloaded = desk.run("sessions", "export", session).stdout
    assert "--max-cost is $2.50." in reloaded and "used up its steps" not in reloaded


def test_the_limit_stops_a_run_that_it_cannot_count(desk):
    desk.patch(PRICES + "- {id: subagent, config: {model: openai/home-made}}")
    desk.server.script = [DELEGATE]
    done = desk.run("--max-cost", "9", "Go")
    assert (done.returncode, models_asked(desk)) == (3, ["dear"]) and "openai/home-made has none" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--max-cost", "1", "--model", "openai/home-made"], "needs a price"),
        (["--max-cost", "0"], "above zero"),
        (["--max-cost", "nan"], "above zero"),
        (["--effort", "huge"], "It has: default, off, low, high, max"),
    ],
)
def test_wrong_options_cost_nothing(desk, arguments, cause):
    done = desk.run(*arguments, "Go")
    assert (done.returncode, desk.server.requests) == (2, []) and cause in done.stderr


def test_an_effort_reaches_the_server(desk):
    assert desk.run("--effort", "LOW", "Go").returncode == 0
    assert desk.server.last.body["reasoning_effort"] == "low"


def test_usage_counts_subagents_and_forks_once(desk):
    assert json.loads(desk.run("usage", "--json").stdout) == []
    desk.server.script = [DELEGATE]
    session = result_of(desk.run("--json", "Go"))["sessionId"]
    editor = desk.open()
    fork = editor.request("session/fork", sessionId=session, cwd=str(desk.workspace), mcpServers=[])["sessionId"]
    editor.request("session/prompt", sessionId=fork, prompt=[{"type": "text", "text": "More."}])
    rows = json.loads(desk.run("usage", "--json", "--days", "2").stdout)
    assert {(row["model"], row["project"]) for row in rows} == {("deepseek-official/dear", str(desk.workspace))}
    assert [sum(row[key] for row in rows) for key in ("requests", "cacheWrite", "cost")] == [4, 800, 4]

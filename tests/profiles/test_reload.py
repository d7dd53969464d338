import threading

import pytest

from dsh_acp.testing import call
from support.commands import eventually

ROW = "- insert: [{id: mine, name: ./mine.py}]\n"
PLUGIN = """
from dsh_acp import OPENED, TOOLS, plugin, tool

@tool(kind="read")
async def version() -> str:
    return {!r}

@plugin(inject=[TOOLS])
def apply(ctx):
    async def opened(agent):
        ctx.within(agent.scope)[TOOLS].register(version)
    ctx.on(OPENED, opened)
"""


def save(desk, source):
    (desk.home / "mine.py").write_text(source)


def version(desk, editor):
    desk.server.script = [call("version")]
    editor.prompt()
    return desk.server.last.body["messages"][-1]["content"]


@pytest.fixture
def editor(desk):
    save(desk, PLUGIN.format("one"))
    desk.patch(ROW)
    editor = desk.open()
    assert version(desk, editor) == "one"
    return editor


def test_a_saved_plugin_or_patch_is_in_use_at_the_next_step(desk, editor):
    save(desk, PLUGIN.format("two"))
    assert version(desk, editor) == "two"
    (desk.home / "cordis.patch.yml").unlink()
    assert version(desk, editor).startswith("TOOL_UNKNOWN")


@pytest.mark.parametrize(
    ("source", "patch", "cause"),
    [
        ("def (", ROW, "SyntaxError"),
        (PLUGIN.format("two") + "    1 / 0", ROW, "ZeroDivisionError"),
        (None, ROW + "- id: [", "cordis.patch.yml"),
        (None, ROW + "- {id: tool-fs, config: {readLimt: 1}}", "readLimt"),
        (None, ROW + "- {id: documents, disabled: true}", "needs the service documents"),
        (None, ROW + "- {id: session-persistence-jsonl, disabled: true}", "Restart needed"),
        (None, ROW + "- {id: acp, config: {defaultMode: plan}}", "Restart needed"),
    ],
)
def test_a_broken_save_keeps_the_last_good_tree(desk, editor, source, patch, cause):
    save(desk, source) if source else desk.patch(patch)
    eventually(lambda: cause in editor.text())
    assert version(desk, editor) == "one" and editor.text().count("is not in use") == 1
    save(desk, PLUGIN.format("mended"))
    desk.patch(ROW)
    assert version(desk, editor) == "mended"


def test_a_reload_waits_for_the_step_in_flight(desk, editor):
    def save_meanwhile(request):
        save(desk, PLUGIN.format("two"))
        threading.Event().wait(1)  # the watcher looks in this time
        return call("version")

    desk.server.script = [save_meanwhile, call("version")]
    editor.prompt()
    assert [each["content"] for each in desk.server.last.body["messages"] if each["role"] == "tool"] == [
        "one",
        "one",
        "two",
    ]


@pytest.mark.parametrize(
    "row", ["{id: agent-loop, config: {maxSteps: 9}}", "{id: llm-deepseek, config: {maxTokens: 9}}"]
)
def test_the_loop_and_the_provider_can_change_in_the_middle_of_a_turn(desk, editor, row):
    desk.server.script = [lambda request: desk.patch(f"{ROW}- {row}") or call("version")]
    assert editor.prompt() == "end_turn" and "not in use" not in editor.text()
    assert (desk.server.last.body["max_tokens"] == 9) == ("llm" in row)


def test_the_process_ends_cleanly_while_a_saved_plugin_starts(desk, capfd):
    editor = desk.open()
    slow = "import anyio, dsh_acp\n@dsh_acp.plugin()\n"
    slow += "async def apply(ctx):\n    open('starting', 'w')\n    await anyio.sleep(99)"
    (desk.home / "slow.py").write_text(slow)
    desk.patch("- insert: [{id: slow, name: ./slow.py}]")
    eventually((desk.workspace / "starting").exists)
    assert editor.close() == 0 and "Traceback" not in capfd.readouterr().err

from dsh_acp.seams.llm import Reply, Usage
from dsh_acp.session.messages import ToolCall
from support.model_server import KEY, failure


def doctor(desk, *arguments):
    done = desk.run("doctor", *arguments)
    assert KEY not in done.stdout + done.stderr
    lines = [line.split(maxsplit=2) for line in done.stdout.splitlines()[1:] if not line.startswith(" ")]
    return done.returncode, {subject: f"{verdict} {text}" for verdict, subject, text in lines}


def test_a_sound_set_up(desk):
    status, found = doctor(desk)
    assert status == 0 and list(found) == ["config", "key", "server", "sandbox", "search", "editor"]
    assert found["server"] == f"ok {desk.server.url} accepts the key"


def test_no_key_no_sandbox_and_no_ripgrep(desk):
    del desk.env["DEEPSEEK_API_KEY"], desk.env["OPENAI_BASE_URL"]
    desk.env["PATH"] = str(desk.root)
    desk.patch("- {id: sandbox, disabled: true}")
    status, found = doctor(desk)
    assert status == 1 and "dsh login" in found["key"] and desk.server.gets == []
    assert "Enable the row sandbox" in found["sandbox"] and "Install ripgrep" in found["search"]


def test_a_key_that_is_refused(desk):
    desk.server.listing = failure(401, f"{KEY} is wrong")
    status, found = doctor(desk)
    assert status == 1 and found["server"].startswith("FAIL") and "dsh login" in desk.run("doctor").stdout


def test_a_model_that_can_do_everything(desk):
    calls = (ToolCall("a", "look_up", '{"name": "alpha"}'), ToolCall("b", "look_up", '{"name": "beta"}'))
    cached = Usage(5000, 5, 4900)
    desk.server.script = [Reply("One, two."), Reply("", "Hm.", calls), Reply("4817, 9253", usage=cached), Reply("Red.")]
    status, found = doctor(desk, "--model", "deepseek-official/deepseek-flash")
    assert list(found) == ["model", "stream", "calls", "results", "thinking", "image", "cache", "cost"]
    assert status == 0 and all(line.startswith("ok") for line in found.values())
    assert b'"reasoning_content":"Hm."' in desk.server.last.raw and b"image_url" in desk.server.last.raw


def test_a_model_that_calls_no_tool_and_takes_no_effort(desk):
    desk.server.script = [failure(400, "small does not support thinking")]
    status, found = doctor(desk, "--model", "openai/small")
    assert status == 1 and found["calls"].startswith("FAIL") and "unknown" in found["cost"]
    assert found["stream"].startswith("ok") and "reasoning_effort" not in desk.server.last.body


def test_a_broken_patch(desk):
    desk.patch("- id: tool-fz")
    status, found = doctor(desk)
    assert status == 2 and "Did you mean tool-fs?" in found["config"] and "editor" in found


def test_each_file_that_is_not_used_is_named_with_the_cause(desk):
    unused = {
        "CLAUDE.md": ("a", "gives way to AGENTS.md"),
        ".claude/commands/a.md": ("a", "same name"),
        ".claude/commands/b.txt": ("b", "this kind of file"),
        ".claude/agents/c.md": ("---\ntools: Reed\n---\nc", "no tool `Reed`"),
        ".claude/skills/d/SKILL.md": ("---\nname: d", "no second line"),
        ".cursor/rules/e.mdc": ("e", "only if you mention it"),
    }
    for name, text in ({"AGENTS.md": "a", ".dsh/commands/a.md": "a"} | {k: v[0] for k, v in unused.items()}).items():
        desk.file(name, text)
    lines = [
        line.split(maxsplit=3) for line in desk.run("doctor").stdout.splitlines() if line.startswith("warn  files")
    ]
    named = {name.rstrip(":"): why for _, _, name, why in lines}
    assert named.keys() == unused.keys() and all(why in named[name] for name, (_, why) in unused.items())

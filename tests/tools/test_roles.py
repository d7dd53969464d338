import pytest

from dsh_acp.testing import call, say

WRITE = call("write", file_path="a.txt", content="a")


@pytest.fixture(autouse=True)
def user_home(dsh, monkeypatch):
    monkeypatch.setenv("HOME", str(dsh.home.parent / "user"))


def role(dsh, head="", path=".claude/agents/reviewer.md"):
    dsh.file(path, f"---\nname: reviewer\ndescription: Reviews code\n{head}\n---\nRules from {path}\n")


def delegate(dsh, *moves, agent="reviewer", mode="workspace-write"):
    """Return the child's first request."""
    dsh.start(mode=mode).play(call("subagent", prompt="Look", agent=agent), *moves)
    return dsh.model.requests[1]


def names(request):
    return {spec["name"] for spec in request.tools}


@pytest.mark.parametrize(
    "tools", ["Read, Grep", "[read, grep]", "\n  - Read\n  - Grep", "Read Grep", '"Read, Grep, NoSuchTool"']
)
def test_an_agent_has_its_prompt_and_its_tools_alone(dsh, tools):
    role(dsh, f"tools: {tools}")
    child = delegate(dsh, WRITE)
    assert names(child) == {"read", "grep"} and "Rules from" in child.system
    assert "Rules from" not in dsh.model.requests[0].system and not (dsh.workspace / "a.txt").exists()
    assert any("reviewer: Reviews code" in each.text for each in dsh.model.requests[0].messages)


@pytest.mark.parametrize("head", ["disallowedTools: Write, Edit", "permissionMode: plan", "tools: []"])
def test_other_ways_to_take_rights_away(dsh, head):
    role(dsh, head)
    assert "write" not in names(delegate(dsh, WRITE)) and not (dsh.workspace / "a.txt").exists()


def test_an_agent_never_has_more_rights_than_its_parent(dsh):
    role(dsh, "tools: Write\npermissionMode: bypassPermissions")
    delegate(dsh, WRITE, mode="read-only")
    assert not (dsh.workspace / "a.txt").exists()


def test_an_agent_cannot_get_a_tool_through_a_subagent(dsh):
    role(dsh, "tools: Read, Task")
    delegate(dsh, call("subagent", prompt="Write"), WRITE)
    assert names(dsh.model.requests[2]) == {"read", "subagent"} and not (dsh.workspace / "a.txt").exists()


@pytest.mark.parametrize(
    ("written", "used"), [("scripted/small", "small"), ("haiku", "a-haiku"), ("opus", "model"), ("inherit", "model")]
)
def test_an_agent_has_its_model(dsh, written, used):
    dsh.model.models = lambda: ["model", "a-haiku"]
    role(dsh, f"model: {written}")
    assert delegate(dsh).model == used


def test_the_shipped_explorer_changes_nothing(dsh):
    child = delegate(dsh, WRITE, call("bash", command="touch a.txt"), agent="Explore")
    assert {"read", "grep", "glob"} <= names(child) and not (dsh.workspace / "a.txt").exists()


@pytest.mark.parametrize("first", range(4))
def test_the_projects_agent_comes_before_the_users(dsh, first):
    folders = [".dsh", ".claude", "../home", "../user/.claude"][first:]
    for folder in folders:
        role(dsh, path=f"{folder}/agents/team/a.md")
    assert f"Rules from {folders[0]}/" in delegate(dsh).system


def test_an_agents_steps_can_be_limited(dsh):
    role(dsh, "maxTurns: 1")
    delegate(dsh, call("glob", pattern="*"), say("The parent's answer."))
    assert len(dsh.model.requests) == 3


def test_a_broken_file_and_a_wrong_name_are_named(dsh):
    dsh.file(".claude/agents/broken.md", "---\nname: broken\n")
    role(dsh)
    result = dsh.start().play(call("subagent", prompt="Look", agent="nobody")).results[0]
    assert "explore, reviewer" in result and "broken.md is skipped" in dsh.notices[0]

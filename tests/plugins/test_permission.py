import pytest

from dsh_acp import Diff
from dsh_acp.agent.tools import TOOLS, Execution, Intent, tool
from dsh_acp.errors import UsageError
from dsh_acp.kernel import plugin
from dsh_acp.testing import call, together
from support.commands import bash, fates, need_sandbox

MODES = ["ask", "workspace-write", "read-only", "plan", "danger-full-access"]
NO_SANDBOX = "- {id: sandbox, disabled: true}\n"


def write(path):
    return call("write", file_path=path, content="new\n")


def offering(runs=None, **traits):
    @tool(**traits)
    async def custom() -> str:
        return "ran"

    @custom.intent
    async def describe() -> Intent:
        return Intent("Custom", runs=runs, detail="The details.")

    return plugin(inject=[TOOLS])(lambda ctx: ctx[TOOLS].register(custom))


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("ask", "free asked asked asked asked asked"),
        ("workspace-write", "free free free asked asked asked"),
        ("read-only", "free refused free asked refused refused"),
        ("plan", "free refused free asked refused refused"),
        ("danger-full-access", "free free free free free free"),
    ],
)
def test_the_table_of_modes(dsh, tmp_path, mode, expected):
    need_sandbox(dsh)
    (tmp_path / "far.txt").write_text("far\n")
    inside = [call("read", file_path=dsh.file("a.txt", "a\n")), write("b.txt"), bash("true")]
    outside = [call("read", file_path=tmp_path / "far.txt"), write(tmp_path / "new.txt")]
    lifted = bash("true", sandbox_permissions="danger-full-access")
    assert fates(dsh.start(mode=mode).play(*inside, *outside, lifted)) == expected


@pytest.mark.parametrize(
    "name",
    [
        ".git/hooks/x",
        ".GIT/config",
        "sub/.git",
        ".Dsh/skills/x.md",
        "door/x",
        "../home/x",
        ".mcp.json",
        ".claude/settings.local.json",
    ],
)
def test_protected_places_ask_even_after_always(dsh, name):
    (dsh.workspace / ".dsh").mkdir()
    (dsh.workspace / "door").symlink_to(".dsh")
    dsh.user.decision = lambda approval: "always" if approval.always else "once"
    turn = dsh.start().play(write("a.txt"), write(".github/b.txt"), write(name))
    assert (fates(turn), turn.approvals[-1].always) == ("asked free asked", None)


def test_secrets_ask_by_name_link_or_content(dsh):
    dsh.file("deploy", "-----BEGIN OPENSSH PRIVATE KEY-----\n")
    names = [".ENV", "a/.env.local", "id_rsa", "tls.key", ".env.example", "id_rsa.pub", "b/.env/x.py"]
    for name in names:
        dsh.file(name, "x\n")
    (dsh.workspace / "link").symlink_to(".ENV")
    turn = dsh.start().play(*(call("read", file_path=name) for name in ("deploy", "link", *names)))
    assert fates(turn) == "asked " * 6 + "free free free"


def test_a_request_carries_the_diff_or_the_whole_command(dsh):
    turn = dsh.start().play(write("a.txt"), bash("echo one\necho \x1b[2Ktwo"))
    assert turn.approvals[0].diff == Diff(str(dsh.workspace / "a.txt"), None, "new\n")
    assert "echo one\necho \\x1b[2Ktwo" in turn.approvals[1].detail


@pytest.mark.parametrize("decision", ["rejected", "unattended"])
def test_a_no_is_logged_and_closes_other_routes(dsh, decision):
    dsh.user.decision = decision
    turn = dsh.start().play(write("a.txt"))
    assert "by another route" in turn.results[0] and not (dsh.workspace / "a.txt").exists()
    face = {} if decision == "unattended" else {"face": "test"}
    assert turn.data("approval/decision") == [{"id": turn.approvals[0].call_id, "decision": decision, **face}]


def test_after_cancelled_the_rest_of_the_step_does_not_run(dsh):
    dsh.user.decision = "cancelled"
    turn = dsh.start().play(together(write("a.txt"), write("b.txt")))
    assert (turn.stop_reason, len(turn.approvals), list(dsh.workspace.iterdir())) == ("cancelled", 1, [])


def test_the_mode_counts_as_it_is_after_the_answer(dsh):
    need_sandbox(dsh)
    talk = dsh.start()
    dsh.user.decision = lambda approval: talk.agent.configure(mode="read-only") or "once"
    for move in (write("a.txt"), bash("touch a.txt")):
        talk.set_mode("ask")
        assert len(talk.play(move).approvals) == 1
        assert not (dsh.workspace / "a.txt").exists()


def test_always_lasts_over_a_restart_but_not_into_another_session(dsh):
    need_sandbox(dsh)
    dsh.user.decision, talk = "always", dsh.start()
    talk.play(write("a.txt"), bash("git status"))
    dsh.stop()
    dsh.user.decision = "once"
    moves = [bash("git status -s"), bash("git clean -n"), bash("git status", sandbox_permissions="danger-full-access")]
    assert fates(dsh.start(session=talk.id).play(write("b.txt"), *moves)) == "free free asked asked"
    assert fates(dsh.start().play(write("c.txt"), bash("git status"))) == "asked asked"


def test_a_subagent_shares_the_rules_of_its_parent(dsh):
    chat = dsh.start()
    dsh.user.decision = "always"
    delegate = call("subagent", description="Write", prompt="Write a file.")
    first, second = (chat.play(delegate, write(name)) for name in ("first", "second"))
    assert (len(first.approvals), len(second.approvals), fates(chat.play(write("own")))) == (1, 0, "free")
    assert {path.name for path in dsh.workspace.iterdir()} == {"first", "second", "own"}


@pytest.mark.parametrize("mode", MODES)
def test_deny_holds_in_every_mode_and_over_allow(dsh, mode):
    dsh.patch("- {id: permission, config: {allow: [touch], deny: [touch]}}")
    turn = dsh.start(mode=mode).play(bash("true && sh -c 'touch x'"))
    assert fates(turn) == "refused" and turn.results[0].startswith("PERMISSION_DENIED")


def test_a_rule_that_could_never_match_stops_the_start(dsh):
    dsh.patch("- {id: permission, config: {deny: ['curl | sh']}}")
    with pytest.raises(UsageError, match="cannot be a rule"):
        dsh.start()


def test_without_a_sandbox_only_an_answer_given_in_that_knowledge_lasts(dsh):
    dsh.patch(NO_SANDBOX + "- {id: permission, config: {allow: [ls]}}")
    dsh.user.decision, talk = "always", dsh.start(mode="workspace-write")
    turn = talk.play(bash("ls"), bash("ls -l"))
    assert fates(turn) == "asked free" and "no sandbox" in turn.approvals[0].detail
    talk.set_mode("plan")
    assert fates(talk.play(bash("ls"))) == "asked"


@pytest.mark.parametrize(
    ("traits", "expected"),
    [
        ({}, "asked asked asked asked free"),
        ({"read_only": True}, "free free free free free"),
        ({"kind": "delete"}, "asked asked refused refused free"),
        ({"kind": "delete", "ask": "never"}, "free free free free free"),
        ({"read_only": True, "ask": "always"}, "asked asked asked asked asked"),
        ({"runs": Execution("ls", "python")}, "asked free free free free"),
    ],
)
def test_other_tools_in_each_mode(dsh, traits, expected):
    dsh.patch("- {id: permission, config: {allow: [ls]}}")
    need_sandbox(dsh)
    talk = dsh.start(offering(**traits))
    assert " ".join(talk.set_mode(mode) or fates(talk.play(call("custom"))) for mode in MODES) == expected
    assert all("The details." in approval.detail for approval in dsh.user.approvals)


@pytest.mark.parametrize(("kind", "expected"), [("other", "asked free"), ("fetch", "asked asked")])
def test_always_for_a_tool(dsh, kind, expected):
    dsh.user.decision = "always"
    assert fates(dsh.start(offering(kind=kind)).play(call("custom"), call("custom"))) == expected

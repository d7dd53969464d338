import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_acp import PRE_EXECUTE, ToolError, plugin
from dsh_acp.testing import call, together
from dsh_providers.fs.disk import Disk
from dsh_tools.fs.patch.applying import patched
from dsh_tools.fs.patch.parsing import parse_patch

MOVE = "*** Update File: run.sh\n*** Move to: bin/go.sh\n@@\n-echo 1\n+echo 2\n"
SCRIPT = b"\xef\xbb\xbf#!/bin/sh\r\necho 1\r\n"


def whole(body):
    return f"*** Begin Patch\n{body}*** End Patch\n"


def updated(text, hunks):
    (operation,) = parse_patch(whole(f"*** Update File: a\n{hunks}"))
    return patched("a", text, operation.hunks)


def files(dsh):
    found = (path for path in dsh.workspace.rglob("*") if path.is_file())
    return {str(path.relative_to(dsh.workspace)): (path.read_bytes(), path.stat().st_mode) for path in found}


def patch(chat, body, *read):
    reads = [together(*(call("read", file_path=name) for name in read))] if read else []
    return chat.play(*reads, call("apply_patch", input=whole(body)))


@pytest.mark.parametrize(
    ("model", "trained"),
    [
        ("gpt-5", True),
        ("openai/gpt-6.3-mini", True),
        ("codex-mini", True),
        ("gpt-4.1", False),
        ("gpt-35-turbo", False),
        ("gpt-oss-120b", False),
    ],
)
def test_it_stands_in_for_edit_and_write(dsh, model, trained):
    chat = dsh.start()
    dsh.run(lambda: chat.agent.configure(model=f"scripted/{model}"))
    chat.play()
    offered = {tool["name"] for tool in dsh.model.requests[-1].tools} & {"apply_patch", "edit", "write"}
    assert offered == ({"apply_patch"} if trained else {"edit", "write"})


@pytest.mark.parametrize(
    ("text", "hunks", "expected"),
    [
        ("class A:\n  x\nclass B:\n  x\n", "@@ class B\n-  x\n+  y\n", "class A:\n  x\nclass B:\n  y\n"),
        ("a\nb\nx\na\nc\nx\n", "@@ a\n@@ c\n-x\n+y\n", "a\nb\nx\na\nc\ny\n"),
        ("x\nx\n", "-x\n+y\n*** End of File\n", "x\ny\n"),
        ("def f():\n  1\n", "@@ def f():\n def f():\n-  1\n+  2\n", "def f():\n  2\n"),
        ("it’s  \nx", "@@ -1,2 +1,2 @@\n it's\n-x\n+y\n", "it’s  \ny"),
        ("a\n\nb\nc\n", "@@\n a\n\n-b\n+B\n\n@@\n+d\n", "a\n\nB\nc\nd\n"),
        ("a\nb\n", "@@ a\n+new\n", "a\nnew\nb\n"),
        ("x \nx\n", "-x\n+y\n", "x \ny\n"),
        ("", "+a\n", "a\n"),
    ],
)
def test_where_a_hunk_lands(text, hunks, expected):
    assert updated(text, hunks) == expected


@given(st.lists(st.tuples(st.sampled_from(" -+"), st.sampled_from(["a", " a", "", "@@", "*** x"])), min_size=1))
def test_a_hunk_of_a_whole_file_gives_its_new_side(lines):
    lines = [*lines, ("+", "end")]
    old, new = ("".join(f"{text}\n" for mark, text in lines if mark != other) for other in "+-")
    assert updated(old, "".join(f"{mark}{text}\n" for mark, text in lines)) == new


@pytest.mark.parametrize(
    "text",
    [
        "*** Begin Patch\n*** Add File: a\n+cut short",
        whole(""),
        whole("*** Add File: a\nb\n"),
        whole("*** Update File: a\n x\n"),
        whole("--- a\n"),
    ],
)
def test_a_malformed_patch_is_refused(text):
    with pytest.raises(ToolError, match="PATCH_MALFORMED"):
        parse_patch(text)


def test_a_move_and_its_undo_keep_bytes_and_bits(dsh):
    dsh.file("run.sh", SCRIPT).chmod(0o750)
    dsh.file("old", "old\n")
    before = files(dsh)
    chat = dsh.start()
    turn = patch(chat, MOVE + "*** Delete File: old\n", "run.sh", "old")
    assert turn.results[-1] == "Created bin/go.sh.\nDeleted run.sh.\nDeleted old."
    assert files(dsh) == {"bin/go.sh": (SCRIPT.replace(b"1", b"2"), before["run.sh"][1])}
    (approval,) = turn.approvals
    assert len(approval.diffs) == 3
    assert approval.always
    assert "This deletes `old`." in approval.detail
    assert "--- old\n+++ /dev/null" in chat.prompt("/diff").text
    chat.prompt("/undo")
    assert files(dsh) == before


def test_undo_keeps_a_moved_file_whose_old_place_is_taken(dsh):
    dsh.file("run.sh", SCRIPT)
    chat = dsh.start()
    patch(chat, MOVE, "run.sh")
    dsh.file("run.sh", "mine\n")
    before = files(dsh)
    assert chat.prompt("/undo").text.count("Left") == 2
    assert files(dsh) == before


def test_one_file_twice_and_a_deleted_file_added_again(dsh):
    path = dsh.file("a", "1\n2\n")
    chat = dsh.start()
    patch(chat, "*** Update File: a\n-2\n+two\n*** Update File: a\n-1\n+one\n", "a")
    assert path.read_text() == "one\ntwo\n"
    patch(chat, "*** Delete File: a\n")
    assert patch(chat, "*** Add File: a\n+new\n").results == ["Created a."]


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("*** Update File: seen\n-absent\n+x\n", "FS_NO_MATCH"),
        ("*** Update File: unseen\n*** Move to: moved\n-secrets\n+x\n", "FS_NOT_OBSERVED"),
        ("*** Delete File: unseen\n", "FS_NOT_OBSERVED"),
        ("*** Add File: unseen\n+x\n", "FS_NOT_OBSERVED"),
        ("*** Delete File: absent\n", "FS_NOT_FOUND"),
        ("*** Delete File: link\n", "FS_NOT_A_FILE"),
    ],
)
def test_one_bad_file_stops_all_before_anybody_is_asked(dsh, body, code):
    dsh.file("unseen", "secret\n")
    (dsh.workspace / "link").symlink_to(dsh.file("seen", "text\n"))
    before = files(dsh)
    turn = patch(dsh.start(), "*** Add File: new\n+x\n" + body, "seen")
    assert turn.results[-1].startswith(code)
    assert "secret" not in turn.results[-1]
    assert (turn.approvals, files(dsh)) == ([], before)


def test_a_failed_write_takes_back_the_others(dsh, monkeypatch):
    def remove(disk, path):
        if path.endswith("locked"):
            raise PermissionError(13, "Permission denied")
        real_remove(disk, path)

    real_remove = Disk.remove
    monkeypatch.setattr(Disk, "remove", remove)
    dsh.file("run.sh", SCRIPT).chmod(0o750)
    dsh.file("a", b"1\r\n")
    dsh.file("locked", "")
    before = files(dsh)
    chat = dsh.start()
    turn = patch(chat, MOVE + "*** Update File: a\n-1\n+2\n*** Delete File: locked\n", "run.sh", "a", "locked")
    assert turn.results[-1].startswith("FS_IO_ERROR")
    assert files(dsh) == before
    chat.prompt("/undo")
    assert files(dsh) == before


@pytest.mark.parametrize(
    ("mode", "path"), [("read-only", "a"), ("workspace-write", ".git/hooks/x"), ("workspace-write", "../x")]
)
def test_the_mode_holds_for_each_file(dsh, mode, path):
    dsh.user.decision = "rejected"
    turn = patch(dsh.start(mode=mode), f"*** Add File: fine\n+x\n*** Add File: {path}\n+x\n")
    assert turn.results[0].startswith("PERMISSION_")
    assert files(dsh) == {}


def test_guards_and_hooks_for_edit_and_write_see_each_file(dsh):
    seen = []

    @plugin()
    def guard(ctx):
        async def look(call, next):
            if call.tool.name in ("edit", "write"):
                seen.append((call.tool.name, call.arguments["file_path"], call.arguments.get("new_string")))
            await next(call)

        ctx.on(PRE_EXECUTE, look)

    hooks = [{"matcher": "Write", "hooks": [{"command": "echo formatted >&2; exit 2"}]}]
    dsh.patch(json.dumps([{"id": "hooks", "config": {"PostToolUse": hooks}}]))
    path = dsh.file("a", "1\n")
    turn = patch(dsh.start(guard), "*** Update File: a\n-1\n+2\n*** Add File: b\n+x\n", "a")
    assert seen == [("edit", str(path), "2"), ("write", str(path.with_name("b")), None)]
    assert turn.results[-1] == "Changed a. It differs at line 1.\nCreated b.\n\nThe user's hook says: formatted"


def test_a_notebook_is_patched_as_cells(dsh):
    cell = {"cell_type": "markdown", "metadata": {}, "source": ['say "a"']}
    path = dsh.file("a.ipynb", json.dumps({"cells": [cell]}))
    patch(dsh.start(), '*** Update File: a.ipynb\n@@ <cell 1 markdown>\n-say "a"\n+say "b"\n', "a.ipynb")
    assert json.loads(path.read_text()) == {"cells": [cell | {"source": ['say "b"']}]}

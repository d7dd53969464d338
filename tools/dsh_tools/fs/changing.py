"""The tools `write` and `edit`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated

from dsh_acp.agent.tools import Call, Intent, Result, tool
from dsh_acp.errors import ToolError
from dsh_acp.seams.documents import DOCUMENTS, Change
from dsh_acp.text.diff import diff_text
from dsh_acp.text.excerpts import head_and_tail
from dsh_acp.text.lines import plain
from dsh_acp.workspace.files import read_document, save_change

from .matching import replaced


@tool(kind="edit")
async def write(call: Call, file_path: str, content: str) -> Result:
    """Create a file, or replace all of one that you have read in full. To change part of a file, use edit."""
    return await _save(call)


@write.intent
async def _describe_write(call: Call, file_path: str, content: str) -> Intent:
    return await _describe(call, "Write", file_path, lambda text: plain(content) if text else content, whole=True)


@tool(kind="edit")
async def edit(
    call: Call,
    file_path: str,
    old_string: Annotated[str, "Exact text, without line numbers. It must occur once, unless replace_all is set"],
    new_string: str,
    replace_all: bool = False,
) -> Result:
    """Replace text in a file that you read in an earlier reply. Line ends and encoding are kept for you."""
    return await _save(call)


@edit.intent
async def _describe_edit(call: Call, file_path: str, old_string: str, new_string: str, replace_all: bool) -> Intent:
    old, new = (each.replace("\r\n", "\n") for each in (old_string, new_string))

    def make(text: str | None) -> str:
        if text is None:
            raise ToolError(
                "FS_NOT_FOUND", f"There is no file {file_path}. Use glob to find it, or write to create it."
            )
        return replaced(text, old, new, everywhere=replace_all)

    intent = await _describe(call, "Edit", file_path, make, whole=False)
    assert intent.change
    above, found, _ = (intent.change.before.text or "").partition(old or "\0")
    return intent._replace(line=above.count("\n") + 1) if found else intent


async def _describe(call: Call, verb: str, path: str, make: Callable[[str | None], str], *, whole: bool) -> Intent:
    documents, workspace = call.ctx[DOCUMENTS], call.agent.workspace
    place = await documents.locate(workspace, path)
    before = await read_document(call.agent, documents, place)
    return Intent(
        f"{verb} {workspace.shorten(place.path)}", change=Change(before, lambda: make(before.text), whole=whole)
    )


async def _save(call: Call) -> Result:
    change = call.intent.change
    assert change and change.after is not None
    saved = await save_change(call.agent, call.ctx[DOCUMENTS], change, call.id)
    path = change.before.location.path
    text = f"{'Created' if saved.before.text is None else 'Changed'} {call.agent.workspace.shorten(path)}."
    if surprise := diff_text(plain(change.after), saved.after.text or ""):
        text += (
            " The saved text differs from yours, through the user's typing or a formatter. Keep these differences:\n"
            + head_and_tail(surprise, 6000)
        )
    diff = {"path": path, "before": saved.before.version, "after": saved.after.version}
    return Result(text, value=saved, view={"diff": diff} if diff["after"] else None)

"""A tool that edits a file, with all the guards of `edit`.

Its intent says what it would change. So the model must have read the file, the user sees the diff, typing in the editor
is kept, and `/undo` takes the change back.
"""

from dsh_acp import TOOLS, Call, Change, Context, Intent, Result, ToolError, open_document, plugin, save_edit, tool


@tool(kind="edit")
async def sort_lines(call: Call, file_path: str) -> Result:
    """Sort the lines of a file that you have read."""
    return await save_edit(call)


@sort_lines.intent
async def describe(call: Call, file_path: str) -> Intent:
    document = await open_document(call, file_path)

    def sorted_text() -> str:
        # This runs only after the guards, so a refusal reveals nothing of the file.
        if document.text is None:
            raise ToolError("FS_NOT_FOUND", f"There is no file {file_path}. Use glob to find it.")
        lines = document.text.removesuffix("\n").split("\n")
        return "\n".join(sorted(lines)) + "\n"

    return Intent(f"Sort {file_path}", change=Change(document, sorted_text, whole=False))


@plugin(inject=[TOOLS])
def apply(ctx: Context) -> None:
    ctx[TOOLS].register(sort_lines)

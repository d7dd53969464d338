"""The tool `read`."""

from __future__ import annotations

from typing import Annotated

from dsh_acp.agent.tools import Call, Intent, Result, Tool, tool
from dsh_acp.errors import ToolError
from dsh_acp.kernel import Positive
from dsh_acp.seams.documents import DOCUMENTS, Page
from dsh_acp.seams.fs import FS, Fs
from dsh_acp.text.lines import lines_of, numbered, plain
from dsh_acp.workspace.files import read_document

PAGE_BYTES = 45_000  # under the bound on any result, so that a page is never spilled
LINE_LENGTH = 10_000
CHUNK = 2**20
FURTHEST = 256 * CHUNK  # bytes of a large file that are scanned for an offset


def read_tool(most_lines: int) -> Tool:
    @tool(kind="read")
    async def read(
        call: Call,
        file_path: str,
        offset: Annotated[Positive, "First line, from 1"] = 1,
        limit: Annotated[Positive | None, "Number of lines"] = None,
        encoding: Annotated[str | None, "Only for a file that is not UTF-8, e.g. gbk"] = None,
    ) -> Result:
        """Read a text file as the user sees it, unsaved typing included. Each line starts with its number and a tab."""
        (place,), count = call.intent.reads, min(limit or most_lines, most_lines)
        try:
            document = await read_document(call.agent, call.ctx[DOCUMENTS], place, encoding)
        except ToolError as error:
            if error.code != "FS_TOO_LARGE":
                raise
            return Result(await _page_of_large_file(call.ctx[FS], place.real, offset, count, encoding or "utf-8"))
        if document.text is None:
            raise ToolError("FS_NOT_FOUND", f"There is no file {place.path}. Use glob to find the right path.")
        lines = lines_of(document.text)
        if offset > max(len(lines), 1):
            raise ToolError("FS_BAD_OFFSET", f"The file has {len(lines)} lines. Use a lower offset.")
        shown, cut = _fitted(lines[offset - 1 : offset - 1 + count])
        last, text = offset + len(shown) - 1, numbered(shown, offset) or "(empty file)"
        if last < len(lines):
            text += f"\n\n(Lines {offset}-{last} of {len(lines)}. Go on with offset={last + 1}.)"
        return Result(text, value=Page(document, offset, last, len(lines), cut))

    @read.intent
    async def _(call: Call, file_path: str, offset: int) -> Intent:
        place = await call.ctx[DOCUMENTS].locate(call.agent.workspace, file_path)
        return Intent(f"Read {call.agent.workspace.shorten(place.path)}", (place,), line=offset if offset > 1 else None)

    return read


def _fitted(lines: list[str]) -> tuple[list[str], bool]:
    """The lines that fit on a page, and whether one of them was shortened."""
    shown, room, cut = [], PAGE_BYTES, False
    for line in lines:
        short = line if len(line) <= LINE_LENGTH else f"{line[:LINE_LENGTH]}[… the rest of this line is left out]"
        room -= len(short.encode(errors="replace")) + 9
        if room < 0:
            break
        shown.append(short)
        cut = cut or short is not line
    return shown, cut


async def _page_of_large_file(fs: Fs, path: str, offset: int, count: int, encoding: str) -> str:
    """A page from the disk, without holding the file. It allows no change."""
    at, to_skip = 0, offset - 1
    while to_skip:
        if at >= FURTHEST or not (chunk := await fs.read(path, at, CHUNK)):
            raise ToolError("FS_BAD_OFFSET", f"Line {offset} is not in the file's first {at:,} bytes. Use a command.")
        skipped = min(to_skip, chunk.count(b"\n"))
        to_skip -= skipped
        at += len(chunk) - (0 if to_skip else len(chunk.split(b"\n", skipped)[-1]))
    text = (await fs.read(path, at, CHUNK)).decode(encoding, "replace")
    shown, _ = _fitted(lines_of(plain(text))[:count])
    if "\0" in "".join(shown):
        raise ToolError("FS_BINARY", f"{path} is binary here. Use a command to inspect it.")
    return f"{numbered(shown, offset)}\n\n(This file is too large to edit. Go on with offset={offset + len(shown)}.)"

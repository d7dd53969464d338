"""What a search is asked, and what the model gets back."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated

import anyio

from dsh_acp.agent.tools import TOOLS, Call, Intent, tool
from dsh_acp.errors import ToolError
from dsh_acp.kernel import Context, plugin, task_group
from dsh_acp.seams.documents import DOCUMENTS, Location
from dsh_acp.seams.fs import FS
from dsh_acp.seams.subprocess import SUBPROCESS
from dsh_acp.text.excerpts import first_line
from dsh_acp.workspace.secret_files import HEAD, has_secret_name, starts_private_key
from dsh_tools.unsaved import unsaved_note

from .engine import Engine, Match

MAX_FILES = 300
MAX_MATCHES = 200
MAX_COLUMNS = 200
MAX_PATTERN = 10_000  # characters
DEADLINE = 20  # seconds


@tool(kind="search")
async def glob(
    call: Call, pattern: Annotated[str, "Such as *.py (any depth) or src/**/*.{ts,tsx}"], path: str = "."
) -> str:
    """List the files whose paths match a glob. Hidden files count; those that git ignores do not."""
    place = call.intent.reads[0]
    with _limits(place):
        if await _kind(call, place) != "directory":
            raise ToolError("FS_NOT_A_FOLDER", f"{place.path} is not a folder. Give the folder to search as path.")
        files, total = await Engine(call.ctx, place.real).files(_split(pattern)[1], None, MAX_FILES)
    more = [f"[{total - len(files):,} more files. Narrow the pattern or the path.]"] if total > len(files) else []
    return "\n".join([*(_shown(call, place.path, file) for file in files), *more]) or "No files match."


@glob.intent
async def _glob_intent(call: Call, pattern: str, path: str) -> Intent:
    return await _intent(call, f"Find {pattern}", posixpath.join(path, _split(pattern)[0]), pattern)


@tool(kind="search")
async def grep(
    call: Call,
    pattern: Annotated[str, "A regular expression for one line; (?i) ignores case"],
    path: Annotated[str, "A file or a folder"] = ".",
    include: Annotated[str, "A glob, such as *.py"] = "",
) -> str:
    """Search the text of files, and get path:line:text. Skips what git ignores, binary files, .env files and keys."""
    place = call.intent.reads[0]
    with _limits(place):
        if is_folder := await _kind(call, place) == "directory":
            folder, engine = place.real, Engine(call.ctx, place.real)
            files, total = await engine.files(include.removeprefix("./") or "*", pattern, MAX_FILES)
        else:
            folder, name = posixpath.split(place.real)
            engine, files, total = Engine(call.ctx, folder), [name], 1
        readable = await _fit_to_show(call, folder, files)
        if not is_folder and (not readable or has_secret_name(place.path)):
            raise ToolError("SEARCH_SKIPPED", f"{place.path} is binary, or may hold secrets. Use read if you need it.")
        matches = await engine.lines(readable, pattern, MAX_MATCHES + 1) if readable else []
    lines = [_line(_shown(call, place.path, each.path if is_folder else ""), each) for each in matches[:MAX_MATCHES]]
    if len(matches) > MAX_MATCHES or total > len(files):
        matching = total - len(files) + len(readable)
        lines.append(f"[There are more matches, in {matching:,} files in all. Narrow the pattern, path or include.]")
    return "\n".join(filter(None, [*(lines or ["No matches."]), unsaved_note(call)]))


@grep.intent
async def _grep_intent(call: Call, pattern: str, path: str, include: str) -> Intent:
    if "\n" in pattern:
        raise ToolError("SEARCH_BAD_PATTERN", "A match cannot span lines. Search for one of them.")
    intent = await _intent(call, f"Search for {pattern}", path, pattern + include)
    if any(map(has_secret_name, place := intent.reads[0])) and await _kind(call, place) != "directory":
        raise ToolError("SEARCH_SKIPPED", f"{place.path} may hold secrets. Use read if you need it.")
    return intent


async def _intent(call: Call, title: str, path: str, patterns: str) -> Intent:
    if "\0" in patterns or len(patterns) > MAX_PATTERN:
        raise ToolError("SEARCH_BAD_PATTERN", f"A pattern has at most {MAX_PATTERN:,} characters, and no NUL.")
    place = await call.ctx[DOCUMENTS].locate(call.agent.workspace, path or ".")
    where = call.agent.workspace.shorten(place.path)
    return Intent(first_line(title) + ("" if where == "." else f" in {where}"), reads=(place,))


def _split(pattern: str) -> tuple[str, str]:
    """The folder that a glob leads to if it starts with `/`, `./` or `../`, and the glob from there."""
    start = re.match(r"(\.\.?)?/([^*?\[{/]*/)*", pattern)
    folder, rest = (start[0], f"/{pattern[start.end() :]}") if start else ("", pattern)
    return folder, f"{rest}**" if rest.endswith("/") else rest


@contextmanager
def _limits(place: Location) -> Iterator[None]:
    try:
        with anyio.fail_after(DEADLINE):
            yield
    except TimeoutError:
        advice = "Narrow the path, or simplify the pattern."
        raise ToolError("SEARCH_TIMED_OUT", f"The search was stopped after {DEADLINE} seconds. {advice}") from None
    except OSError as error:
        raise ToolError("SEARCH_FAILED", f"Cannot search {place.path}: {error.strerror}. Try another path.") from None


async def _kind(call: Call, place: Location) -> str:
    found = await call.ctx[FS].stat(place.real)
    if found is None or found.kind == "other":
        raise ToolError("FS_NOT_FOUND", f"There is no file or folder {place.path}. Check the path.")
    return found.kind


async def _fit_to_show(call: Call, folder: str, files: list[str]) -> list[str]:
    fit = set()

    async def check(file: str, path: str) -> None:
        with suppress(FileNotFoundError):
            head = await call.ctx[FS].read(path, 0, HEAD)
            if b"\0" not in head and not starts_private_key(head):
                fit.add(file)

    async with task_group() as tasks:  # all at once, since each read may be a round trip
        for file in files:
            if not has_secret_name(path := posixpath.join(folder, file)):
                tasks.start_soon(check, file, path)
    return [file for file in files if file in fit]


def _shown(call: Call, folder: str, file: str) -> str:
    path = call.agent.workspace.shorten(posixpath.normpath(posixpath.join(folder, file)))
    return path.encode(errors="replace").decode().replace("\n", "\\n")


def _line(path: str, match: Match) -> str:
    return f"{path}:{match.number}:{match.line[:MAX_COLUMNS]}{'…' if match.line[MAX_COLUMNS:] else ''}"


@plugin(inject=[TOOLS], uses=[DOCUMENTS, FS, SUBPROCESS])
def apply(ctx: Context) -> None:
    ctx[TOOLS].register(glob)
    ctx[TOOLS].register(grep)

"""Text files from two sources, the editor's buffers and the disk, and which of them is right."""

from __future__ import annotations

import codecs
import os
import posixpath
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

import anyio

from dsh_acp.errors import ToolError
from dsh_acp.kernel import Context, plugin, task_group
from dsh_acp.seams.documents import DOCUMENTS, Change, Document, Location, Saved, Stale, Workspace, io_error, is_under
from dsh_acp.seams.fs import FS, Stat
from dsh_acp.text.diff import merge
from dsh_acp.text.encoding import digest
from dsh_acp.text.lines import plain, styled_like

LARGEST = 16 * 2**20  # bytes of a file that is held as a whole
CATCH_UP = 1.5  # seconds that an editor may take to notice a change on disk
GRACE = 2  # seconds that a write in flight gets after a cancel


class Snapshot(Document):
    def __init__(
        self, location: Location, raw: str | None, encoding: str, *, on_disk: bool, buffer: str | None
    ) -> None:
        super().__init__(location, raw and plain(raw), encoding)
        self.raw, self.on_disk = raw, on_disk
        self.buffer = buffer  # the path at which the editor takes the write; None if it goes to the disk


class LiveDocuments:
    def __init__(self, ctx: Context) -> None:
        self._ctx, self._started = ctx, time.time()
        self._clean: dict[str, str] = {}  # the version at which a file's buffer last equalled the disk
        self._unsaved: set[str] = set()
        self._writing: dict[str, anyio.Event] = {}

    async def locate(self, workspace: Workspace, path: str) -> Location:
        fs = self._ctx[FS]
        if not path.strip() or "\0" in path:
            raise ToolError("FS_BAD_PATH", f"{path!r} is not a path. Name a file.")
        path = posixpath.normpath(posixpath.join(workspace.cwd, os.path.expanduser(path) if fs.local else path))
        with _as_tool_error(path):
            return Location(path, await fs.resolve(path))

    def unsaved(self, workspace: Workspace) -> list[str]:
        return sorted(filter(workspace.contains, self._unsaved))

    async def read(self, workspace: Workspace, location: Location, encoding: str = "utf-8") -> Snapshot:
        encoding = _codec(encoding)
        with _as_tool_error(location.path):
            while True:
                stat, disk = await self._from_disk(location, encoding)
                if workspace.buffers is None or encoding != "utf-8":  # some editors garble other encodings
                    return Snapshot(location, disk, encoding, on_disk=bool(stat), buffer=None)
                unknown = location.real not in self._clean and location.real not in self._unsaved
                snapshot = await self._reconcile(workspace, location, disk)
                # A buffer that we meet for the first time just after the disk changed may be behind, not edited.
                fresh = stat and self._started < stat.modified and 0 <= time.time() - stat.modified < CATCH_UP
                if not (unknown and fresh and location.real in self._unsaved):
                    return snapshot
                self._unsaved.discard(location.real)
                await anyio.sleep(CATCH_UP / 6)

    async def commit(self, workspace: Workspace, change: Change, record: Callable[[Saved], object]) -> Saved:
        location, encoding = change.before.location, change.before.encoding
        saved: list[Saved] = []

        async def write() -> None:
            with _as_tool_error(location.path):
                await self._write(workspace, now, text)
            after = Document(location, text and plain(text), encoding)
            try:
                if now.buffer:
                    self._clean.pop(location.real, None)  # a formatter may have brought the old text back
                    self._unsaved.add(location.real)  # until it is read: the disk is new, but the buffer is not behind
                    with suppress(ToolError):
                        after = await self.read(workspace, location)
            finally:
                saved.append(Saved(now, text, after))
                record(saved[0])

        async with self._alone(location.real):
            if await self.locate(workspace, location.path) != location:
                raise ToolError("FS_STALE_VERSION", f"{location.path} leads to another file now. Nothing was written.")
            now = await self.read(workspace, location, encoding)
            text = _rebased(change, now, workspace.shorten(location.path))
            await anyio.lowlevel.checkpoint_if_cancelled()
            await _despite_cancel(write)
        return saved[0]

    async def _from_disk(self, location: Location, encoding: str) -> tuple[Stat | None, str | None]:
        fs, name = self._ctx[FS], location.path
        if (stat := await fs.stat(location.real)) is None:
            return None, None
        if stat.kind != "file":
            what = "a folder. Use glob to list it" if stat.kind == "directory" else "a pipe, socket or device"
            raise ToolError("FS_NOT_A_FILE", f"{name} is {what}.")
        if stat.size > LARGEST:
            raise ToolError("FS_TOO_LARGE", f"{name} is over {LARGEST >> 20} MB. Read it in pages, or use a command.")
        return stat, _decoded(await fs.read(location.real), encoding, name)

    async def _reconcile(self, workspace: Workspace, location: Location, disk: str | None) -> Snapshot:
        real, on_disk = location.real, disk is not None
        path, served = await self._from_editor(workspace, location, disk)
        if served is None or (served == "" and not on_disk):  # some editors serve a missing file as empty
            self._unsaved.discard(real)
            new_here = not on_disk and workspace.contains(real)
            return Snapshot(location, disk, "utf-8", on_disk=on_disk, buffer=path if new_here else None)
        text, version = plain(served), digest(plain(served))
        if disk is not None and text == plain(disk):
            self._clean[real] = version
            self._unsaved.discard(real)
        elif self._clean.get(real) == version:  # the buffer stood still while the disk moved on
            served = disk and plain(disk) if served == text else disk
        else:
            self._clean.pop(real, None)
            self._unsaved.add(real)
        return Snapshot(location, served, "utf-8", on_disk=on_disk, buffer=path)

    async def _from_editor(self, workspace: Workspace, location: Location, disk: str | None) -> tuple[str, str | None]:
        """A file behind a link may be open under either name. The buffer that differs from the disk counts."""
        assert workspace.buffers
        roots = zip(workspace.roots, workspace.real_roots, strict=True)
        target = [root + location.real[len(real) :] for root, real in roots if is_under(location.real, real)][:1]
        answers = []
        for path in dict.fromkeys([location.path, *target]):
            try:
                answers.append((path, await workspace.buffers.read(path)))
            except OSError:
                if target:  # it may hold typing that we cannot see
                    raise
                answers.append((path, None))
        return next(((path, text) for path, text in answers if text and plain(text) != plain(disk or "")), answers[0])

    async def _write(self, workspace: Workspace, now: Snapshot, text: str | None) -> None:
        fs, real, buffers = self._ctx[FS], now.location.real, workspace.buffers
        if text is None:
            await fs.remove(real)
            now.buffer = None
            return
        raw = styled_like(now.raw, text) if now.raw else text
        await fs.make_folders(posixpath.dirname(real))
        if buffers and now.buffer and buffers.writable:
            await buffers.write(now.buffer, raw)
        elif real in self._unsaved:
            raise ToolError("FS_UNSAVED", f"{now.location.path} has unsaved changes. Ask the user to save it.")
        else:
            await fs.write(real, raw.encode(now.encoding))
            now.buffer = None

    @asynccontextmanager
    async def _alone(self, file: str) -> AsyncIterator[None]:
        while file in self._writing:
            await self._writing[file].wait()
        self._writing[file] = anyio.Event()
        try:
            yield
        finally:
            self._writing.pop(file).set()


def _rebased(change: Change, now: Snapshot, name: str) -> str | None:
    before, after = change.before, change.after
    if before.text is not None and (now.text is None or (getattr(before, "on_disk", False) and not now.on_disk)):
        raise Stale(Document(now.location, None), f"{name} was deleted meanwhile. Nothing was written.")
    if now.text == before.text:
        return after
    if before.text is None:
        raise Stale(now, f"{name} was created by someone else meanwhile. Nothing was written.")
    if after is None or now.text is None or (merged := merge(before.text, after, now.text)) is None:
        raise Stale(now, f"The same lines of {name} were changed meanwhile. Nothing was written.")
    return merged


async def _despite_cancel(action: Callable[[], Awaitable[None]]) -> None:
    shield = anyio.CancelScope(shield=True)

    async def limit_once_cancelled() -> None:
        try:
            await anyio.sleep_forever()
        finally:
            shield.deadline = anyio.current_time() + GRACE

    async with task_group() as tasks:
        tasks.start_soon(limit_once_cancelled)
        with shield:
            await action()
        tasks.cancel_scope.cancel()
    if shield.cancelled_caught:
        await anyio.lowlevel.checkpoint()


def _codec(name: str) -> str:
    try:
        "".encode(name)
        "a".encode(name)  # refuses codecs that are not for text, such as base64
        return codecs.lookup(name).name.removesuffix("-sig")
    except (LookupError, ValueError):
        raise ToolError("FS_ENCODING", f"There is no encoding {name!r}. Use a name such as gbk or latin-1.") from None


def _decoded(data: bytes, encoding: str, name: str) -> str:
    advice = "If you know its encoding, read it with `encoding` (such as gbk, latin-1 or utf-16-le)."
    try:
        text = data.decode(encoding)
    except UnicodeError:
        raise ToolError("FS_ENCODING", f"{name} is binary, or text that is not {encoding.upper()}. {advice}") from None
    if "\0" in text[:8000]:
        raise ToolError("FS_BINARY", f"{name} is binary, or text that is not {encoding.upper()}. {advice}")
    if encoding != "utf-8" and text.encode(encoding, "replace") != data:
        raise ToolError(
            "FS_ENCODING", f"{name} would not be saved byte for byte as {encoding}. Name the exact encoding."
        )
    return text


@contextmanager
def _as_tool_error(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise io_error(path, error) from None


@plugin(uses=[FS])
def apply(ctx: Context) -> None:
    ctx.provide(DOCUMENTS, LiveDocuments(ctx))

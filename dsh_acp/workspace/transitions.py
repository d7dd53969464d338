"""Moves a file from one state to another, and keeps whatever else was done to it. Undo, redo and landing all do so."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import anyio

from dsh_acp.errors import ToolError
from dsh_acp.seams.documents import Change, Document, Documents, Location, Workspace, io_error
from dsh_acp.text.diff import merge
from dsh_acp.text.lines import plain, styled_like

LINK = stat.S_IFLNK


class Conflict(Exception):
    """Says why a change cannot be parted from other work on a file."""


class State(NamedTuple):
    """Holds what is known of a file at one moment. In its place, None means that there is no file."""

    text: str | None  # plain; None for a binary file or a link
    data: bytes | None = None  # the exact bytes, or a link's target
    mode: int | None = None  # with the bits of the file's type

    @classmethod
    def of(cls, data: bytes, mode: int, encoding: str = "utf-8") -> State:
        if stat.S_ISLNK(mode):
            return cls(None, data, LINK)
        with suppress(UnicodeError):
            if "\0" not in (text := data.decode(encoding))[:8000]:
                return cls(plain(text), data, mode)
        return cls(None, data, mode)


class Transition(NamedTuple):
    """Asks for `target` in place of the first of `sources` that fits."""

    sources: tuple[State | None, ...]
    target: State | None


def _same(one: State | None, other: State | None) -> bool:
    if one is None or other is None:
        return one is other
    if one.text is not None or other.text is not None:
        return one.text == other.text
    return one.data == other.data and (one.mode == LINK) == (other.mode == LINK)


def moved(state: State | None, transitions: Sequence[Transition]) -> State | None:
    """Return what the transitions make of a state, or raise `Conflict`."""
    for transition in transitions:
        state = _moved_once(state, transition)
    return state


def _moved_once(now: State | None, transition: Transition) -> State | None:
    sources, target = transition
    source = sources[0]
    if now and target and source and source.mode == target.mode:  # so a later chmod stays
        target = target._replace(mode=now.mode)
    if now is None and _same(now, target):
        return None
    if _same(now, source) or (target is None and any(_same(now, each) for each in sources)):
        return target
    if _same(now, target):
        return now
    if now is None:
        raise Conflict("it was deleted since")
    if source is None:
        raise Conflict("another file has its name now")
    if target is None:
        raise Conflict("it was changed since, so it is not removed")
    if _same(source, target):
        return now._replace(mode=target.mode)
    if now.text is None or target.text is None or source.text is None:
        raise Conflict("it was changed since, and is not text")
    for base in sources:
        if base and base.text is not None and (text := merge(base.text, target.text, now.text)) is not None:
            return State(text, None, target.mode or now.mode)
    raise Conflict("the same lines were changed since")


class Move:
    """Plans the transitions of one file against what it holds now, and then writes the result."""

    def __init__(self, documents: Documents, workspace: Workspace, location: Location, encoding: str = "utf-8") -> None:
        self._documents = documents
        self._workspace = workspace
        self._location = location
        self._encoding = encoding
        self._disk: State | None = None
        self._document: Document | None = None  # set if the write goes through the documents
        self.result: State | None = None

    async def plan(self, transitions: Sequence[Transition]) -> None:
        """Raise `Conflict` or `ToolError`, and change nothing."""
        local = self._workspace.local
        if local:
            self._disk = read_state(self._location.real, self._encoding)
        if self._disk and self._disk.text is None:
            self.result = moved(self._disk, transitions)
            return
        if local and os.path.isdir(self._location.real):
            self.result = moved(None, transitions)
            return
        document = await self._documents.read(self._workspace, self._location, self._encoding)
        shown = None if document.text is None else State(document.text, None, self._disk and self._disk.mode)
        if local and _same(shown, self._disk):
            self.result = moved(self._disk, transitions)
            needs_bytes = self._needs_bytes()
        else:
            self.result = moved(shown, transitions)
            needs_bytes = local and _same(self.result, shown)  # the buffer never had the change, but the disk may
            if needs_bytes:
                self.result = moved(self._disk, transitions)
            elif self.result and self.result.text is None:
                raise Conflict("it has unsaved changes")
        self._document = None if needs_bytes else document

    async def write(self, done: Callable[[], object]) -> None:
        """Call `done` once the file is written, even if a cancel came meanwhile. Raises `ToolError`."""
        result = self.result
        document = self._document
        if document is None:
            await anyio.lowlevel.checkpoint_if_cancelled()
            if result != self._disk:
                await anyio.to_thread.run_sync(self._write_bytes)
            done()
            return

        def finish(saved: object) -> None:
            if self._disk and result and result.mode and result.mode != self._disk.mode:
                with suppress(OSError):
                    os.chmod(self._location.real, stat.S_IMODE(result.mode))
            done()

        text = result.text if result else None
        if text == document.text:
            finish(None)
            return
        if result and result.data and document.text is None:
            text = result.data.decode(self._encoding)
        mode = stat.S_IMODE(result.mode) if result and result.mode else None
        await self._documents.commit(self._workspace, Change(document, lambda: text, whole=False, mode=mode), finish)

    def _needs_bytes(self) -> bool:
        """Say whether writing text in the file's present style would not give the result."""
        if self.result is None or self.result.data is None:
            return False
        if self.result.text is None or self._disk is None or self._disk.data is None:
            return True
        styled = styled_like(self._disk.data.decode(self._encoding), self.result.text)
        return styled.encode(self._encoding) != self.result.data

    def _write_bytes(self) -> None:
        path = self._location.real
        result = self.result
        draft = os.path.join(os.path.dirname(path), f".dsh-{os.urandom(6).hex()}.tmp")
        try:
            if result:
                os.makedirs(os.path.dirname(path), exist_ok=True)
                self._write_draft(draft, result)
            if read_state(path, self._encoding) != self._disk:
                raise ToolError("FS_STALE_VERSION", "it was changed just now")
            if result is None:
                os.unlink(path)
                return
            if os.path.isdir(path) and not os.path.islink(path):
                os.rmdir(path)
            os.replace(draft, path)
        except OSError as error:
            raise io_error(path, error) from None
        finally:
            with suppress(OSError):
                os.unlink(draft)

    def _write_draft(self, draft: str, state: State) -> None:
        data = state.data
        if data is None:
            style = (self._disk and self._disk.data) or b""
            data = styled_like(style.decode(self._encoding, "replace"), state.text or "").encode(self._encoding)
        if state.mode == LINK:
            os.symlink(data, draft)
            return
        with open(draft, "xb") as file:
            if mode := state.mode or (self._disk and self._disk.mode):
                os.fchmod(file.fileno(), stat.S_IMODE(mode))
            file.write(data)


def read_state(path: str, encoding: str = "utf-8") -> State | None:
    """Read a file or a link of this machine. Raise `Conflict` if a folder above it has become a link."""
    folder = os.path.dirname(path)
    if os.path.realpath(folder) != folder:
        raise Conflict("its path leads to another folder now")
    try:
        mode = os.lstat(path).st_mode
        if stat.S_ISLNK(mode):
            return State.of(os.fsencode(os.readlink(path)), mode)
        if stat.S_ISDIR(mode):
            return None
        if not stat.S_ISREG(mode):
            raise Conflict("it is a pipe, socket or device now")
        with open(path, "rb") as file:
            return State.of(file.read(), mode, encoding)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise io_error(path, error) from None


def remove_empty_folders(file: str, root: str) -> None:
    """Remove the folders above a removed file that hold nothing else, up to the root."""
    with suppress(OSError):
        while (file := os.path.dirname(file)).startswith(root + "/"):
            os.rmdir(file)


def why(error: Exception) -> str:
    """Word a `Conflict` or a `ToolError` for the user."""
    text = error.message if isinstance(error, ToolError) else str(error)
    return text.removesuffix(" Tell the user if it persists.").removesuffix(".")

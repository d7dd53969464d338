"""The files of this machine."""

from __future__ import annotations

import contextlib
import errno
import os
import stat

import anyio

from dsh_acp.kernel import Context, plugin
from dsh_acp.seams.fs import FS, Stat

QUICK_READ = 2**18  # bytes that take less time to read than a thread takes to wake


class LocalFs:
    local = True

    async def resolve(self, path: str) -> str:
        return os.path.realpath(path)

    async def stat(self, path: str) -> Stat | None:
        try:
            found = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        if stat.S_ISREG(found.st_mode):
            return Stat("file", found.st_size, found.st_mtime)
        return Stat("directory" if stat.S_ISDIR(found.st_mode) else "other", 0, found.st_mtime)

    async def read(self, path: str, offset: int = 0, size: int = -1) -> bytes:
        # Without O_NONBLOCK, opening a FIFO waits for a writer.
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            found = os.fstat(file.fileno())
            if not stat.S_ISREG(found.st_mode):
                raise OSError(errno.EINVAL, "Not a regular file", path)
            file.seek(offset)
            return file.read(size) if found.st_size <= QUICK_READ else await anyio.to_thread.run_sync(file.read, size)

    async def write(self, path: str, data: bytes) -> None:
        await anyio.to_thread.run_sync(_write, os.path.realpath(path), data)

    async def make_folders(self, path: str) -> None:
        os.makedirs(path, exist_ok=True)

    async def remove(self, path: str) -> None:
        os.unlink(path)

    async def list(self, path: str) -> list[str]:
        with os.scandir(path) as entries:
            return sorted(entry.name + "/" * _is_folder(entry) for entry in entries)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()  # `is_dir` raises for a link that loops


def _write(path: str, data: bytes) -> None:
    try:
        old = os.stat(path)
    except FileNotFoundError:
        return _replace(path, data, None)
    if not os.access(path, os.W_OK):  # a rename would get round the file's own bits
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
    if old.st_nlink == 1:
        with contextlib.suppress(PermissionError):  # the folder is not ours, or the owner cannot be kept
            return _replace(path, data, old)
    return _overwrite(path, data)


def _replace(path: str, data: bytes, old: os.stat_result | None) -> None:
    draft = os.path.join(os.path.dirname(path), f".dsh-{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600 if old else 0o666)) as file:
            file.write(data)
            file.flush()
            if old:
                os.fchown(file.fileno(), old.st_uid, old.st_gid)
                _copy_attributes(path, draft)
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)


def _copy_attributes(path: str, draft: str) -> None:
    import shutil

    shutil.copystat(path, draft)  # permission bits, flags and extended attributes
    os.utime(draft)


def _overwrite(path: str, data: bytes) -> None:
    """Write in place, which keeps hard links. What grows the file goes first: that is what a full disk refuses."""
    with open(path, "r+b", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        try:
            _write_all(file.fileno(), data[size:], size)
            os.fsync(file.fileno())
        except OSError:
            file.truncate(size)
            raise
        _write_all(file.fileno(), data[:size], 0)
        file.truncate(len(data))
        os.fsync(file.fileno())


def _write_all(descriptor: int, data: bytes, offset: int) -> None:
    done = 0
    while done < len(data):
        done += os.pwrite(descriptor, data[done:], offset + done)


@plugin()
def apply(ctx: Context) -> None:
    ctx.provide(FS, LocalFs())

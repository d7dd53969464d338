"""The blocking calls behind `fs`. It runs on SSH hosts too, and so uses the standard library alone."""

from __future__ import annotations

import contextlib
import errno
import os
from stat import S_ISDIR, S_ISREG
from typing import Literal


class Disk:
    def resolve(self, path: str) -> str:
        return os.path.realpath(path)

    def stat(self, path: str) -> tuple[Literal["file", "directory", "other"], int, float] | None:
        try:
            found = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        if S_ISREG(found.st_mode):
            return "file", found.st_size, found.st_mtime
        return "directory" if S_ISDIR(found.st_mode) else "other", 0, found.st_mtime

    def read(self, path: str, offset: int, size: int) -> bytes:
        # Without O_NONBLOCK, opening a FIFO waits for a writer.
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            if not S_ISREG(os.fstat(file.fileno()).st_mode):
                raise OSError(errno.EINVAL, "Not a regular file", path)
            file.seek(offset)
            return file.read(size)

    def write(self, path: str, data: bytes) -> None:
        _write(os.path.realpath(path), data)

    def make_folders(self, path: str) -> None:
        os.makedirs(path, exist_ok=True)

    def remove(self, path: str) -> None:
        os.unlink(path)

    def mode(self, path: str) -> int:
        return os.stat(path).st_mode & 0o777

    def set_mode(self, path: str, mode: int) -> None:
        os.chmod(path, mode)

    def list(self, path: str) -> list[str]:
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

"""Takes away what a confined command left for git to run later, outside the sandbox.

Git replaces its config by a rename, so no backend can allow `git config user.name` and refuse an alias. Nor can
Landlock close `.git/hooks` in a folder that takes new files. So both are compared with how they were. All calls block.
"""

from __future__ import annotations

import os
import re
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from dsh_acp.home import write_private
from dsh_acp.workspace.git import Git, GitError

from .plan import git_folder

CONFIGS = ("config", "config.worktree")
MAX_BYTES = 2**20  # that are compared of one file
MAX_KEYS = 50  # that are taken out one by one
KEEP_SECONDS = 30 * 86400  # for the copy of what was taken away
# Git has too many keys that name a program, and gains more. So only these pass.
HARMLESS_KEYS = r"""(?ix)
    (user|author|committer) \. (name|email|signingkey|useconfigonly)
    | core \. (repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|autocrlf|eol
        |safecrlf|quotepath|whitespace|abbrev|sparsecheckout|sparsecheckoutcone|untrackedcache|longpaths|commentchar)
    | remote \. .+ \. (fetch|push|tagopt|prune|mirror|promisor|partialclonefilter|gh-resolved)
    | branch \. .+ \. (merge|rebase|description|vscode-merge-base)
    | submodule \. (.+ \.)? (active|branch|shallow|ignore)
    | pull \. (rebase|ff) | push \. (default|autosetupremote|followtags) | fetch \. (prune|prunetags)
    | merge \. (ff|conflictstyle) | diff \. (algorithm|renames|colormoved) | (commit|tag) \. gpgsign
    | rebase \. (autostash|autosquash|updaterefs) | rerere \. enabled | init \. defaultbranch | gc \. auto
    | extensions \. (objectformat|refstorage|worktreeconfig) | index \. (sparse|version)
    | lfs \. repositoryformatversion | (color|advice|status|log) \. .+
"""
ADDRESS_KEYS = r"(?i)(remote|submodule)\..+\.(url|pushurl)|branch\..+\.(remote|pushremote)|remote\.pushdefault"


class Entry(NamedTuple):
    """Holds a file, or the target of a link."""

    mode: int
    data: bytes


class GitGuard:
    """Guards the repositories of one workspace."""

    def __init__(self, roots: Sequence[str], quarantine: Path) -> None:
        self._roots = [Path(root) for root in roots]
        self._quarantine = quarantine
        self._trusted: dict[Path, Entry] = {}
        self._folders: set[Path] = set()
        self._since = 0.0
        self._submodules: dict[Path, tuple[object, list[Path]]] = {}  # by checkout, with the state of its index

    def trust(self) -> None:
        """Take all as it is now for the user's own."""
        self._since = time.time() - 0.01  # the clock of files lags by up to a tick
        self._folders = {folder for root in self._roots if (folder := git_folder(root))}
        paths = [*self._own_paths(), *self._nested_paths()]
        self._trusted = {path: entry for path in paths if (entry := _read(path))}

    def sweep(self) -> list[str]:
        """Put back what could make git run a program, and say what that was."""
        taken = [self._put_back(path) for path in self._own_paths()]
        for path in self._nested_paths():
            with suppress(OSError):
                if path not in self._trusted and path.lstat().st_ctime < self._since and (entry := _read(path)):
                    self._trusted[path] = entry  # a repository that was there, and has only now become a submodule
            taken.append(self._put_back(path))
        return list(filter(None, taken))

    def _own_paths(self) -> Iterator[Path]:
        for root in self._roots:
            yield root / ".git"  # a file or a link here would lead git to any config
        for folder in self._folders | {root / ".git" for root in self._roots}:
            yield from _paths_in(folder)

    def _nested_paths(self) -> Iterator[Path]:
        """Git enters a submodule by itself, even for a status."""
        checkouts = list(self._roots)
        for checkout in checkouts:
            for nested in self._submodules_of(checkout):
                folder = _named_folder(nested)
                if any(map(folder.is_relative_to, [*self._roots, *self._folders])):
                    checkouts.append(nested)
                    yield from _paths_in(folder)
                else:
                    yield nested / ".git"

    def _submodules_of(self, checkout: Path) -> list[Path]:
        top = next((folder for folder in (checkout, *checkout.parents) if os.path.lexists(folder / ".git")), checkout)
        with suppress(OSError, GitError):
            index = (_named_folder(top) / "index").stat()
            state = (index.st_ino, index.st_ctime_ns)
            if checkout not in self._submodules or self._submodules[checkout][0] != state:
                staged = Git(checkout).fields("ls-files", "-z", "--stage", timeout=10)
                nested = [checkout / line.partition("\t")[2] for line in staged if line.startswith("160000")]
                self._submodules[checkout] = (state, [path for path in nested if path != checkout])
            return [path for path in self._submodules[checkout][1] if os.path.realpath(path) == str(path)]
        return []

    def _put_back(self, path: Path) -> str:
        now = _read(path)
        trusted = self._trusted.get(path)
        is_usual = path.name == "commondir" and path.parent.parent.name == "worktrees"
        if now is None or now == trusted or (is_usual and now.data == b"../..\n"):
            return ""
        what = f"`{path}`"
        if path.name in CONFIGS and path.parent.name != "hooks" and stat.S_ISREG(now.mode):
            with suppress(GitError):  # one that git cannot read is put back whole
                data, keys = _cleaned(trusted.data if trusted else b"", now.data)
                self._trusted[path] = trusted = Entry(now.mode, data)
                if not keys and len(now.data) < MAX_BYTES:
                    return ""
                what = f"{', '.join(f'`{key}`' for key in keys)} in {what}"
        copy = self._keep_copy(path, now)
        os.chmod(path.parent, path.parent.stat().st_mode | stat.S_IRWXU)
        if trusted and stat.S_ISREG(trusted.mode):
            write_private(path, trusted.data)
            path.chmod(stat.S_IMODE(trusted.mode))
        else:
            path.unlink()
            if trusted:
                path.symlink_to(os.fsdecode(trusted.data))
        return f"{what} (a copy is `{copy}`)"

    def _keep_copy(self, path: Path, entry: Entry) -> Path:
        """The user may have made the change, while a command ran."""
        self._quarantine.mkdir(mode=0o700, exist_ok=True)
        for old in self._quarantine.iterdir():
            with suppress(OSError):
                if old.stat().st_mtime < time.time() - KEEP_SECONDS:
                    shutil.rmtree(old)
        copy = Path(tempfile.mkdtemp(prefix="", dir=self._quarantine), path.name)
        copy.write_bytes(entry.data)
        return copy


def _paths_in(folder: Path) -> Iterator[Path]:
    """Yield what git obeys in one of its folders, and in those of its worktrees and submodules."""
    if os.path.realpath(folder) != str(folder) or not os.path.isdir(folder):
        return
    yield from (folder / name for name in (*CONFIGS, "commondir", "hooks", "worktrees", "modules"))
    yield from (hook for hook in _children(folder / "hooks") if hook.suffix != ".sample")
    inner = [*_children(folder / "worktrees"), *_children(folder / "modules")]
    for each in inner:
        if each.is_symlink():
            yield each
        elif os.path.lexists(each / "HEAD"):
            yield from _paths_in(each)
        else:  # a submodule's name may have slashes
            inner += _children(each)


def _children(folder: Path) -> list[Path]:
    with suppress(OSError):
        if stat.S_ISDIR(mode := folder.lstat().st_mode):
            if not os.access(folder, os.R_OK):  # git could still run a hook in it
                folder.chmod(mode | stat.S_IRWXU)
            return list(folder.iterdir())
    return []


def _named_folder(checkout: Path) -> Path:
    entry = checkout / ".git"
    if (pointer := _read(entry)) and stat.S_ISREG(pointer.mode):
        entry = checkout / os.fsdecode(pointer.data).removeprefix("gitdir:").strip().replace("\0", "")
    return Path(os.path.realpath(entry))


def _read(path: Path) -> Entry | None:
    with suppress(OSError):
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode):
            return Entry(mode, os.fsencode(os.readlink(path)))
        if stat.S_ISREG(mode):
            with suppress(PermissionError), path.open("rb") as file:
                return Entry(mode, file.read(MAX_BYTES))
            return Entry(mode, b"")
    return None


def _may_set(key: str, value: str) -> bool:
    if re.fullmatch(ADDRESS_KEYS, key):
        return not re.match(r"-|[\w+.-]*::", value)  # an option, or a helper such as ext::
    if key == "core.worktree":  # as `git submodule add` writes it
        return value.startswith("../../../")
    return re.fullmatch(HARMLESS_KEYS, key) is not None


def _cleaned(old: bytes, new: bytes) -> tuple[bytes, list[str]]:
    """Return the new config with the old values of each key that gained one it may not have, and those keys."""
    with tempfile.TemporaryDirectory() as scratch:
        git = Git(scratch)
        file = Path(scratch, "config")

        def pairs(data: bytes) -> list[tuple[str, str]]:
            file.write_bytes(data)
            return [item.partition("\n")[::2] for item in git.fields("config", "--file", str(file), "--list", "-z")]

        before = pairs(old)
        added = [pair for pair in pairs(new) if pair not in before]
        keys = list(dict.fromkeys(key for key, value in added if not _may_set(key, value)))
        if len(keys) > MAX_KEYS:
            return old, keys[:MAX_KEYS]
        for key in keys:
            git.run("config", "--file", str(file), "--unset-all", "--", key)
            for value in (value for name, value in before if name == key):
                git.run("config", "--file", str(file), "--add", "--", key, value)
        return file.read_bytes(), keys

"""Snapshots of a folder, in a git object store of dsh's own. The folder's repository is only ever read.

A file is described by an *entry*: its whole mode in octal, and its blob. All calls block.
"""

from __future__ import annotations

import fcntl
import json
import os
import shutil
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from dsh_acp.home import SNAPSHOTS, write_private
from dsh_acp.text.encoding import digest

from .git import Git, GitError

MAX_FILES = 200_000  # that one snapshot takes in
LISTING_TIMEOUT = 20  # seconds
DAY = 86_400
CLEAN_AFTER = 100 * 2**20  # bytes taken in by one process
CONFIG = """\
[core]
\trepositoryformatversion = 0
\tuntrackedCache = true
\tsplitIndex = true
\tcompression = 1
\tlogAllRefUpdates = false
[splitIndex]
\tsharedIndexExpire = now
[status]
\tshowUntrackedFiles = all
[index]
\tversion = 4
\tskipHash = true
[gc]
\tauto = 0
[pack]
\twindow = 0
[user]
\tname = dsh
\temail = dsh@localhost
"""
# These outrank the folder's .gitattributes, so that bytes come back as they were.
ATTRIBUTES = "* -text -eol -filter -ident -working-tree-encoding\n"
ALWAYS_IGNORED = ["node_modules/", ".venv/", "__pycache__/", ".dsh-*.tmp"]
USUAL_MODES = (0o100644, 0o100755)  # all that git itself records of a file


class Limits(NamedTuple):
    """Bounds the store of one folder."""

    max_file_bytes: int
    max_store_bytes: int
    keep_days: int


class Snapshot(NamedTuple):
    """Describes a folder at one moment."""

    commit: str
    time: float
    modes: dict[str, int]  # of the files whose mode is not a usual one
    left_out: dict[str, tuple[int, int]]  # the size and time of each file that is too large, or unreadable

    def entry(self, path: str, in_git: str | None) -> str | None:
        if in_git and path in self.modes:
            return f"{self.modes[path]:o} {in_git.split()[1]}"
        return in_git


class Comparison(NamedTuple):
    """Says how two snapshots differ, by relative path."""

    files: dict[str, tuple[str | None, str | None]]
    left_out: list[str]


class SnapshotStore:
    """Keeps the snapshots of one folder, for all sessions and processes that work in it."""

    def __init__(self, home: Path, root: str, limits: Limits) -> None:
        self._home = home.resolve()
        self._root = root
        self._limits = limits
        self._path = self._home / SNAPSHOTS / digest(root)
        self._env = {"GIT_DIR": str(self._path), "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        self._prepared = False
        self._taken_in = 0  # bytes since the last cleaning

    def take(self) -> Snapshot:
        """Record the folder as it is. Raises `GitError` or `OSError`."""
        with self._locked() as git:
            forced = [] if self._prepared else self._prepare(git)
            self._prepared = True
            listed = git.fields("status", "--porcelain", "-z", "--no-renames", timeout=LISTING_TIMEOUT)
            paths = [path for line in listed if line[1] != " " for path in self._expand(git, line[3:])]
            modes = json.loads((self._path / "modes").read_bytes())
            taken, dropped, left_out = self._sort([*paths, *forced], modes)
            dropped = sorted(set(dropped) - {line[3:] for line in listed if line[0] == "?"})
            if dropped:
                git.run("update-index", "--force-remove", "-z", "--stdin", stdin=_joined(dropped))
            if taken:
                self._add(git, taken)
            head = (self._path / "HEAD").read_text().strip()
            uncommitted = head.startswith("ref:") or any(line[0] not in " ?" for line in listed)
            if taken or dropped or uncommitted:
                head = git.line("commit-tree", "-m", "Snapshot", git.line("write-tree"))
                write_private(self._path / "modes", json.dumps(modes).encode())
                write_private(self._path / "HEAD", f"{head}\n".encode())
            return Snapshot(head, time.time(), modes, left_out)

    def compare(self, before: Snapshot, after: Snapshot) -> Comparison:
        """Find what changed. Both snapshots are then kept for `keep_days`."""
        uncovered = before.left_out.keys() | after.left_out.keys()
        left_out = sorted(path for path in uncovered if before.left_out.get(path) != after.left_out.get(path))
        if before.commit == after.commit:
            return Comparison({}, left_out)
        with self._locked() as git:
            found = git.differences(before.commit, after.commit)
            for snapshot in (before, after):
                (self._path / "refs" / "kept").mkdir(exist_ok=True)
                (self._path / "refs" / "kept" / f"{time.time_ns()}").write_text(f"{snapshot.commit}\n")
        if any(os.path.basename(path) == ".gitignore" for path in found):  # a file that is no longer ignored is not new
            found = {path: sides for path, sides in found.items() if sides[0] or self._is_newer(path, before.time)}
        files = {
            path: (before.entry(path, old), after.entry(path, new))
            for path, (old, new) in found.items()
            if path not in uncovered
        }
        return Comparison(files, left_out)

    def read(self, blobs: Sequence[str]) -> dict[str, bytes]:
        """Return those of the blobs that the store still has."""
        if not (self._path / "HEAD").exists():
            return {}
        return Git(self._path, self._env).blobs(blobs)

    def clean_if_due(self) -> None:
        """Drop snapshots past their age, then the oldest while the store is too large, and stores that nobody uses."""
        stamp = self._path / "cleaned"
        grown = self._taken_in > min(CLEAN_AFTER, self._limits.max_store_bytes // 4)
        if not grown and stamp.stat().st_mtime > time.time() - DAY:
            return
        oldest = time.time() - self._limits.keep_days * DAY
        for other in self._path.parent.iterdir():
            with suppress(OSError):
                if (other / "lock").stat().st_mtime < oldest:
                    shutil.rmtree(other)
        with self._locked() as git:
            stamp.touch()
            self._taken_in = 0
            kept = git.line("for-each-ref", "--format=%(refname)", "refs/kept").split()
            expired = sum(1 for name in kept if int(name.rpartition("/")[2]) < oldest * 1e9)
            if not kept and self._size() > self._limits.max_store_bytes:
                git.run("gc", "--quiet", "--prune=now")
            while expired or (kept and self._size() > self._limits.max_store_bytes):
                count = expired or (len(kept) + 1) // 2
                git.run("update-ref", "--stdin", stdin="".join(f"delete {name}\n" for name in kept[:count]).encode())
                git.run("gc", "--quiet", "--prune=now")
                del kept[:count]
                expired = 0
            git.run("prune", f"--expire={self._limits.keep_days}.days.ago")

    @contextmanager
    def _locked(self) -> Iterator[Git]:
        """Git inherits the lock, so once we hold it, a lock file of git's can only be left from a kill."""
        self._path.parent.mkdir(mode=0o700, exist_ok=True)
        self._path.mkdir(exist_ok=True)
        with open(self._path / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            (self._path / "index.lock").unlink(missing_ok=True)
            self._prepared = self._prepared and (self._path / "HEAD").exists()
            yield Git(self._root, self._env | {"GIT_WORK_TREE": self._root}, [lock.fileno()])

    def _prepare(self, git: Git) -> list[str]:
        """Set up the store. Return the files that the user's repository tracks although it ignores them."""
        if self._root in ("/", os.path.realpath(Path.home())):
            raise GitError("the workspace is a whole home folder or disk")
        if not (self._path / "HEAD").exists():
            for folder in ("objects", "refs", "info"):
                (self._path / folder).mkdir(exist_ok=True)
            (self._path / "cleaned").touch()
            (self._path / "modes").write_text("{}")
            (self._path / "config").write_text(CONFIG)
            (self._path / "info" / "attributes").write_text(ATTRIBUTES)
            (self._path / "HEAD").write_text("ref: refs/heads/none\n")
        ignored = list(ALWAYS_IGNORED)
        forced = []
        with suppress(GitError):  # the folder need not be in a repository
            ignored += self._ignored_from_outside()
            forced = Git(self._root).fields("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
        if self._home.is_relative_to(self._root):
            ignored.append(f"/{self._home.relative_to(self._root)}/")
        (self._path / "info" / "exclude").write_bytes(os.fsencode("\n".join(ignored) + "\n"))
        if forced:
            forced = sorted(set(forced) - set(git.fields("ls-files", "-z")))
        return forced

    def _ignored_from_outside(self) -> list[str]:
        """Collect the repository's rules that lie in no .gitignore under the root."""
        theirs = Git(self._root)
        top, exclude = theirs.line("rev-parse", "--show-toplevel", "--git-path", "info/exclude").split("\n")[:2]
        above = [folder / ".gitignore" for folder in reversed(Path(self._root).parents) if folder.is_relative_to(top)]
        personal = theirs.line("config", "--type=path", "--default=", "core.excludesFile")
        rules = []
        for file in filter(Path.is_file, [Path(personal), Path(self._root, exclude), *above]):
            rules += os.fsdecode(file.read_bytes()).splitlines()
        if not above:
            return rules
        inner = os.path.relpath(self._root, top) + "/"
        anchored = ["/" + rule.lstrip("/").removeprefix(inner) for rule in rules if rule.lstrip("/").startswith(inner)]
        floating = [rule for rule in rules if "/" not in rule.removeprefix("**/").rstrip("/")]
        return [rule for rule in [*floating, *anchored] if rule.strip("/*")]

    def _expand(self, git: Git, path: str) -> list[str]:
        """Git names a nested repository as a folder. Once its files are in the index, it is a folder like any other."""
        if not path.endswith("/"):
            return [path]
        folder = os.path.join(self._root, path)
        inner = Git(folder, self._env | {"GIT_WORK_TREE": folder, "GIT_INDEX_FILE": str(self._path / "no-index")})
        names = inner.fields("ls-files", "-z", "--others", "--exclude-standard", timeout=LISTING_TIMEOUT)
        return [file for name in names for file in self._expand(git, path + name)]

    def _sort(self, paths: list[str], modes: dict[str, int]) -> tuple[list[str], list[str], dict[str, tuple[int, int]]]:
        """Part the paths to take in from those to drop, and note their modes."""
        if len(paths) > MAX_FILES:
            raise GitError(f"the workspace has over {MAX_FILES:,} files that git does not ignore")
        taken = []
        dropped = []
        left_out = {}
        size = 0
        is_real = cache(self._is_real_folder)
        for path in paths:
            modes.pop(path, None)
            found = self._stat(path) if is_real(os.path.dirname(path)) else None
            if found is None:
                dropped.append(path)
            elif stat.S_ISLNK(found.st_mode):
                taken.append(path)
            elif found.st_size > self._limits.max_file_bytes or not os.access(f"{self._root}/{path}", os.R_OK):
                dropped.append(path)
                left_out[path] = (found.st_size, found.st_mtime_ns)
            else:
                taken.append(path)
                size += found.st_size
                if found.st_mode not in USUAL_MODES:
                    modes[path] = found.st_mode
        if size > self._limits.max_store_bytes:
            raise GitError(f"the workspace has over {self._limits.max_store_bytes:,} bytes that git does not ignore")
        self._taken_in += size
        return taken, dropped, left_out

    def _add(self, git: Git, paths: list[str]) -> None:
        if len(paths) > 500:  # one pack, in place of a file for each blob
            git = git.with_env(GIT_CONFIG_COUNT="1", GIT_CONFIG_KEY_0="core.bigFileThreshold", GIT_CONFIG_VALUE_0="1")
        git.run("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=_joined(paths))

    def _stat(self, path: str) -> os.stat_result | None:
        """Return None unless the path is a file or a link."""
        with suppress(OSError):
            found = os.lstat(f"{self._root}/{path}")
            if stat.S_IFMT(found.st_mode) in (stat.S_IFREG, stat.S_IFLNK):
                return found
        return None

    def _is_real_folder(self, path: str) -> bool:
        """What lay in a folder is gone once a link has taken that folder's place."""
        folder = os.path.normpath(f"{self._root}/{path}")
        return os.path.realpath(folder) == folder

    def _is_newer(self, path: str, moment: float) -> bool:
        found = self._stat(path)
        return found is not None and found.st_ctime > moment - 0.01  # the clock of files lags by up to a tick

    def _size(self) -> int:
        return sum(file.stat().st_size for file in (self._path / "objects").rglob("*") if file.is_file())


def _joined(paths: Sequence[str]) -> bytes:
    return os.fsencode("".join(f"{path}\0" for path in paths))

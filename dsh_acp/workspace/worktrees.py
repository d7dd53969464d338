"""Checkouts of a repository on branches of their own, under `$DSH_HOME/worktrees`. All calls block."""

from __future__ import annotations

import fcntl
import os
import re
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from dsh_acp.errors import UsageError
from dsh_acp.home import WORKTREES
from dsh_acp.text.encoding import digest

from .git import Git, GitError
from .transitions import State, read_state

NAME = r"[A-Za-z0-9_]+([.-][A-Za-z0-9_]+)*"
MAX_NAME = 64
SUBMODULE = "160000"


class Work(NamedTuple):
    """Holds what a worktree has changed since it began, or last landed."""

    tree: str
    files: dict[str, tuple[State | None, State | None]]  # before and after, by path from the top
    submodules: list[str]  # that point elsewhere now


class Worktree:
    """Finds, makes and compares the worktree of a name, for the checkout that holds a folder."""

    def __init__(self, home: Path, folder: str, name: str) -> None:
        if not re.fullmatch(NAME, name) or len(name) > MAX_NAME or name.endswith(".lock"):
            advice = f"Use up to {MAX_NAME} letters, digits and '_', with single '-' or '.' between them."
            raise UsageError(f"{name!r} cannot name a worktree. {advice}")
        self.name = name
        self.branch = f"dsh/{name}"
        self._landed = f"refs/dsh/landed/{name}"
        try:
            self._git = Git(folder).without_filters()
            self.origin = self._git.line("rev-parse", "--show-toplevel")  # the checkout that it starts from
            common = Path(folder, self._git.line("rev-parse", "--git-common-dir")).resolve()
        except GitError as error:
            raise UsageError(f"A worktree needs a git repository in {folder}, but {error}.") from None
        self._inner = os.path.relpath(os.path.realpath(folder), self.origin)
        self.path = home.resolve() / WORKTREES / f"{common.parent.name}-{digest(str(common))[:8]}" / name

    @property
    def exists(self) -> bool:
        return (self.path / ".git").is_file()

    def enter(self) -> str:
        """Make the worktree if it is new, and return the folder in it that matches the one that we came from."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with open(self.path.parent / ".lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not self.exists:
                self._create()
        (self.path / self._inner).mkdir(parents=True, exist_ok=True)
        return os.path.normpath(self.path / self._inner)

    def work(self) -> Work:
        """Take in what is committed there and what is not, but nothing that git ignores."""
        git = Git(self.path).without_filters()
        with tempfile.TemporaryDirectory() as scratch:
            with suppress(FileNotFoundError):
                shutil.copy2(self.path / git.line("rev-parse", "--git-path", "index"), f"{scratch}/index")
            apart = git.with_env(GIT_INDEX_FILE=f"{scratch}/index")
            staged = apart.fields("ls-files", "-z", "--stage")
            nested = {line.partition("\t")[2] for line in staged if line.startswith(SUBMODULE)}
            # A submodule has a config of its own, so git must not look into one.
            apart.run("add", "--all", "--", ".", *(f":(exclude,literal){path}" for path in nested))
            tree = apart.line("write-tree")
        found = git.differences(self._base(), tree)
        submodules = [path for path, sides in found.items() if any(str(side).startswith(SUBMODULE) for side in sides)]
        found = {path: sides for path, sides in found.items() if path not in submodules}
        blobs = git.blobs([before.split()[1] for before, _ in found.values() if before])
        files = {}
        for path, (before, after) in found.items():
            old = State.of(blobs[before.split()[1]], int(before.split()[0], 8)) if before else None
            new = read_state(str(self.path / path)) if after else None
            files[path] = (old, new._replace(mode=int(after.split()[0], 8)) if new and after else None)
        return Work(tree, files, submodules)

    def mark_landed(self, work: Work) -> None:
        """Remember what has landed, so that the next landing brings only what is newer."""
        identity = {f"GIT_{role}_{part}": "dsh" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
        arguments = ("commit-tree", "--no-gpg-sign", "-m", "Landed", "-p", self._fork_point(), work.tree)
        self._git.run("update-ref", self._landed, self._git.with_env(**identity).line(*arguments))

    def remove_if_unused(self) -> bool:
        """Remove the worktree and its branch if they hold no commit or file of their own, even an ignored one."""
        git = Git(self.path).without_filters()
        if git.run("status", "--porcelain", "--ignored", "--ignore-submodules=all"):
            return False
        if git.line("rev-list", "-1", "HEAD", self.branch, "--not", self._git.line("rev-parse", "HEAD")):
            return False
        self._git.run("worktree", "remove", str(self.path))
        self._git.run("branch", "--delete", self.branch)
        return True

    def _create(self) -> None:
        if not self._has("HEAD"):
            raise UsageError("A worktree starts from a commit, and this repository has none. Commit first.")
        with suppress(GitError):  # its folder was deleted by hand, and git still lists it
            if not self.path.exists():
                self._git.run("worktree", "remove", str(self.path))
        try:
            if not self._has(f"refs/heads/{self.branch}"):
                self._git.run("branch", "--no-track", self.branch, "HEAD")
                self._git.run("update-ref", "-d", self._landed)
            self._git.run("worktree", "add", "--quiet", str(self.path), self.branch)
        except GitError as error:
            raise UsageError(f"The worktree {self.name} cannot be made: {error}.") from None

    def _base(self) -> str:
        """What has landed counts until the branch is merged with the origin's, or rebased on it."""
        fork = self._fork_point()
        landed_from_there = self._has(self._landed) and self._git.line("rev-parse", f"{self._landed}^") == fork
        return self._landed if landed_from_there else fork

    def _fork_point(self) -> str:
        return self._git.line("merge-base", "HEAD", Git(self.path).line("rev-parse", "HEAD"))

    def _has(self, name: str) -> bool:
        with suppress(GitError):
            return bool(self._git.run("rev-parse", "--quiet", "--verify", name))
        return False

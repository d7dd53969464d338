"""Calls git for dsh itself. That is outside the sandbox, so git must run nothing that a repository names."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from dsh_acp.errors import DshError

TIMEOUT = 120  # seconds
SAFE_GIT = (
    "git",
    "--no-pager",
    *("-c", "core.fsmonitor=false"),
    *("-c", "core.hooksPath=/dev/null"),
    *("-c", "protocol.allow=never"),
    *("-c", "submodule.recurse=false"),
    *("-c", "maintenance.auto=false"),
)
INHERITED = ("PATH", "HOME", "XDG_CONFIG_HOME", "TMPDIR", "DEVELOPER_DIR")  # no key, and no GIT_DIR of a caller's


class GitError(DshError):
    """Says that git is missing, failed, or took too long."""


class Git:
    """Runs git in one folder of this machine. Its calls block, so they belong in a thread."""

    def __init__(self, folder: str | Path, env: Mapping[str, str] | None = None, keep_open: Sequence[int] = ()) -> None:
        self._folder = folder
        self._env = dict(env or {})
        self._keep_open = keep_open

    def with_env(self, **more: str) -> Git:
        return Git(self._folder, self._env | more, self._keep_open)

    def run(self, *arguments: str, stdin: bytes = b"", timeout: float = TIMEOUT) -> bytes:
        import subprocess

        inherited = {name: os.environ[name] for name in INHERITED if name in os.environ}
        try:
            done = subprocess.run(
                [*SAFE_GIT, *arguments],
                cwd=self._folder,
                env={**inherited, "LC_ALL": "C", "GIT_NO_LAZY_FETCH": "1", **self._env},
                input=stdin,
                capture_output=True,
                timeout=timeout,
                pass_fds=self._keep_open,
                start_new_session=True,  # Ctrl+C in the chat is not for git
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise GitError(f"git {arguments[0]} took over {timeout:g} seconds") from None
        except OSError as error:
            raise GitError(f"git cannot be started ({error.strerror})") from None
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2].removeprefix("fatal: ")
            raise GitError(f"git {arguments[0]} failed: {said.rstrip('.') or done.returncode}")
        return done.stdout

    def line(self, *arguments: str) -> str:
        return os.fsdecode(self.run(*arguments)).removesuffix("\n")

    def fields(self, *arguments: str, timeout: float = TIMEOUT) -> list[str]:
        """Run a command that has `-z`, and split its output."""
        return os.fsdecode(self.run(*arguments, timeout=timeout)).split("\0")[:-1]

    def without_filters(self) -> Git:
        """Switch off the filters that the repository's own config defines. The user's, such as Git LFS, stay."""
        listed = self.fields("config", "--list", "--show-scope", "--name-only", "-z")
        keys = [key for scope, key in zip(listed[::2], listed[1::2], strict=True) if scope in ("local", "worktree")]
        filters = {key.rpartition(".")[0] for key in keys if key.startswith("filter.")}
        blanked = [f"{name}.{part}" for name in filters for part in ("clean", "smudge", "process", "required")]
        env = {"GIT_CONFIG_COUNT": str(len(blanked))}
        for number, key in enumerate(blanked):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": ""}
        return self.with_env(**env)

    def differences(self, old: str, new: str) -> dict[str, tuple[str | None, str | None]]:
        """Compare two trees. Each side of a path is its mode and blob, as in `100644 5ab2…`, or None for no file."""
        listed = self.fields("diff-tree", "-r", "-z", "--no-renames", old, new)
        found = {}
        for line, path in zip(listed[::2], listed[1::2], strict=True):
            old_mode, new_mode, old_blob, new_blob, _ = line.removeprefix(":").split()
            found[path] = (_entry(old_mode, old_blob), _entry(new_mode, new_blob))
        return found

    def blobs(self, names: Sequence[str]) -> dict[str, bytes]:
        """Read blobs in one process. One that the repository lacks is left out."""
        output = self.run("cat-file", "--batch", stdin="".join(f"{name}\n" for name in names).encode())
        found = {}
        at = 0
        for name in names:
            start = output.index(b"\n", at) + 1
            size = output[at:start].split()[-1]
            at = start
            if size.isdigit():
                found[name] = output[start : start + int(size)]
                at += int(size) + 1
        return found


def _entry(mode: str, blob: str) -> str | None:
    return f"{mode} {blob}" if int(mode) else None

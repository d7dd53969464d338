"""Finds the scripts of a project that a command would run. Trust covers their text too."""

from __future__ import annotations

import hashlib
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice

from dsh_acp.seams.documents import is_under

ROOT_VARIABLE = r"\$\{(?:CLAUDE_PROJECT_DIR|workspaceFolder)(?::-[^}]*)?\}|\$CLAUDE_PROJECT_DIR\b"
SUFFIXES = (".sh", ".bash", ".zsh", ".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".rb", ".pl", ".php", ".lua")
MAX_SCRIPTS = 1000  # of one command
LARGEST_SCRIPT = 2**22  # bytes; a larger program is known by its size and its time
_ROOT = "\0"


def scripts_of(command: str, root: str, cwd: str) -> dict[str, str]:
    """Return the digest of each script by its path in the project.

    These are the scripts that the command names and, in `.claude` and `.dsh`, all that lie beside and below them.
    """
    found: dict[str, str] = {}
    for word in _words(command):
        top = root if word.startswith((_ROOT, root)) else cwd
        path = os.path.normpath(os.path.join(top, word.replace(_ROOT, root)))
        if not is_under(path, top) or not (_is_script(path) or os.path.isdir(path)):
            continue
        is_private = os.path.relpath(path, top).startswith((".claude/", ".dsh/"))
        folder = path if os.path.isdir(path) else os.path.dirname(path)
        beside = _scripts_in(folder) if is_private else ()
        for script in filter(_is_script, (path, *islice(beside, MAX_SCRIPTS))):
            found[os.path.relpath(script, top)] = _digest(script)
    return found


def _words(command: str) -> list[str]:
    """Split as a shell would, and also inside quotes, as for `bash -c './check.sh --all'`."""
    text = re.sub(rf"{ROOT_VARIABLE}|\$\(git rev-parse --show-toplevel\)", _ROOT, command)
    text = re.sub(r"\$\{?PWD\b\}?|\$\(pwd\)", ".", text)
    words = re.split(r"[\s;&|<>()`=]+", re.sub(r"[\"']", "", text))
    with suppress(ValueError):
        words += shlex.split(text)
    modules = (f"{name.replace('.', '/')}.py" for name in re.findall(r"\s-m ([\w.]+)", text))
    return list(dict.fromkeys(filter(None, (*words, *modules))))


def _scripts_in(folder: str) -> Iterator[str]:
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if name != "node_modules" and not name.startswith("."))
        yield from filter(_is_script, (os.path.join(parent, name) for name in sorted(files)))


def _is_script(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    suffix = os.path.splitext(path)[1].lower()
    return suffix in SUFFIXES or os.access(path, os.X_OK)


def _digest(path: str) -> str:
    try:
        found = os.stat(path)
        if found.st_size > LARGEST_SCRIPT:
            return f"{found.st_size} bytes at {found.st_ctime_ns}"
        return _read_digest(path, (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns))
    except OSError:
        return "unreadable"


@lru_cache(maxsize=MAX_SCRIPTS)
def _read_digest(path: str, version: object) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

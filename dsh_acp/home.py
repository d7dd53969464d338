"""The folder that holds a user's configuration and state."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from dsh_acp.errors import DshError, UsageError
from dsh_acp.kernel import Key

HOME = Key[Path]("home", "The folder of configuration and state: `$DSH_HOME`.")
WORKTREES = "worktrees"  # the folders in it that hold checkouts, and copies of files
SNAPSHOTS = "snapshots"


def find_home() -> Path:
    home = Path(os.environ.get("DSH_HOME", "").strip() or "~/.dsh-acp").expanduser().absolute()
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot create {home}: {error.strerror}. Set DSH_HOME to a folder that you own.") from None
    return home


def write_private(path: Path, data: bytes) -> None:
    with writing_private(path) as file:
        file.write(data)


@contextmanager
def writing_private(path: Path) -> Iterator[BinaryIO]:
    """Replace a file in one step, readable by its owner alone."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read_json(path: Path) -> dict[str, Any]:
    """Read a small file that holds one object, and that the user may have edited. A missing one is empty."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if key in found:
                raise UsageError(f"{path} has the key {key!r} twice. Join the two.")
            found[key] = value
        return found

    try:
        stored = json.loads(path.read_text("utf-8-sig").strip() or "{}", object_pairs_hook=without_repeats)
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not JSON in UTF-8: {error}") from None
    if not isinstance(stored, dict):
        raise UsageError(f"{path} must hold one JSON object.")
    return stored


@contextmanager
def changing_json(path: Path) -> Iterator[dict[str, Any]]:
    """Yield what such a file holds, and then save it. One process does so at a time. Do not await inside."""
    import fcntl

    try:
        with open(path.with_name(f".{path.name}.lock"), "a") as lock:
            with suppress(OSError):  # not every file system has locks
                fcntl.flock(lock, fcntl.LOCK_EX)
            stored = read_json(path)
            yield stored
            text = json.dumps(stored, indent=2, ensure_ascii=False) + "\n"
            write_private(path.resolve(), text.encode(errors="backslashreplace"))
    except OSError as error:
        raise DshError(f"Cannot write {path}: {error.strerror}.") from None

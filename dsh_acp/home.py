"""The folder that holds a user's configuration and state."""

import os
from pathlib import Path

from dsh_acp.errors import UsageError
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
    """Replace a small file in one step, readable by its owner alone."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)

"""API keys, by the name of their variable: from the environment, else from a file that its owner alone can read."""

import contextlib
import os
import re
from pathlib import Path

from dsh_acp.errors import DshError, UsageError
from dsh_acp.home import write_private
from dsh_acp.text.encoding import from_json, to_json

FILE = "credentials.json"
ATTACH_KEY_FILE = "attach.key"
MAX_KEY = 16_384  # characters; a token that a gateway signs may have a few thousand
OUR_SECRETS = "_API_KEY$|^DSH_|^AWS_BEARER_TOKEN_BEDROCK$"


def find_key(home: Path, variable: str) -> str:
    """Return the key, or "". Nothing is cached, so a key that is stored later needs no restart."""
    return os.environ.get(variable, "").strip() or stored_keys(home).get(variable, "").strip()


def stored_keys(home: Path) -> dict[str, str]:
    path = home / FILE
    try:
        keys = from_json(path.read_text("utf-8-sig").strip() or "{}")
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError:
        keys = None
    if not isinstance(keys, dict) or not all(isinstance(key, str) for key in keys.values()):
        raise UsageError(f'{path} is not UTF-8 JSON like {{"VARIABLE": "key"}}. Mend it, or delete it and `dsh login`.')
    return keys


def store_key(home: Path, variable: str, key: str) -> Path:
    path = home / FILE
    try:
        write_private(path, to_json(stored_keys(home) | {variable: key}) + b"\n")
    except OSError as error:
        raise DshError(f"Cannot write {path}: {error.strerror}. Set {variable} in the environment instead.") from None
    return path


def forget_keys(home: Path) -> None:
    """Delete the stored keys. Those of the environment stay."""
    try:
        (home / FILE).unlink(missing_ok=True)
    except OSError as error:
        raise DshError(f"Cannot delete {home / FILE}: {error.strerror}.") from None


def attach_key(home: Path) -> bytes:
    """Return the key by which the processes of one home know each other. The sandbox hides it, as it does API keys."""
    path = home / ATTACH_KEY_FILE
    if not path.exists():
        draft = path.with_name(f".{os.urandom(4).hex()}.key")
        write_private(draft, os.urandom(32).hex().encode())
        with contextlib.suppress(FileExistsError):  # another process was first, and its key counts
            os.link(draft, path)
        draft.unlink()
    key = path.read_bytes()
    if len(key) < 32:
        raise DshError(f"{path} is damaged. Delete it, and dsh makes a new one.")
    return key


def installer_environment() -> dict[str, str]:
    """For pip and npm. They need their registries' tokens, but run build scripts, which must not see our keys."""
    return {name: value for name, value in os.environ.items() if not re.search(OUR_SECRETS, name)}


def is_sendable(key: str) -> bool:
    """Say whether a header can carry it. A careless paste brings line breaks, curly quotes or invisible characters."""
    return key.isascii() and key.isprintable()


def checked_key(key: str) -> str:
    """Return what a user gave as a key, or raise `UsageError` if it cannot be one."""
    if len(key) > MAX_KEY or not is_sendable(key) or set(key) & set(" '\""):
        raise UsageError(f"That is no key: one has up to {MAX_KEY:,} ASCII characters, and no spaces or quotes.")
    return key

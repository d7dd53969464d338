"""What is read of GitHub's payloads."""

from __future__ import annotations

import re
from dataclasses import dataclass

from dsh_acp.kernel.shapes import ShapeError, parse
from dsh_acp.text.encoding import Json


@dataclass(frozen=True)
class Commit:
    sha: str
    ref: str = ""


@dataclass(frozen=True)
class Pull:
    repository: str  # `owner/name`
    number: int
    head: Commit
    base: Commit
    title: str = ""
    body: str | None = None


def read_pull(payload: Json) -> Pull:
    """Raises `ShapeError`. The name, the number and the hashes become parts of paths, URLs and commands."""
    repository, given = (parse(dict[str, object], payload.get(key)) for key in ("repository", "pull_request"))
    pull = parse(Pull, {"number": payload.get("number"), **given, "repository": repository.get("full_name")})
    if not re.fullmatch(r"\w[\w-]*/(?!\.+$)[\w.-]+", pull.repository, re.ASCII) or pull.number < 1:
        raise ShapeError("the repository's full_name, or the number, is not one of GitHub's")
    if not all(re.fullmatch(r"[0-9a-f]{40}", commit.sha) for commit in (pull.head, pull.base)):
        raise ShapeError("sha must be the whole hash of a commit")
    return pull


def is_from(payload: Json, origin: str) -> bool:
    """Say whether the payload is about the repository at the URL or path `origin`."""
    repository = payload["repository"]
    names = (repository.get(key) for key in ("full_name", "clone_url", "ssh_url"))
    return any(isinstance(name, str) and _name(name) == _name(origin) for name in names)


def _name(url: str) -> list[str]:
    return re.split("[/:]", url.lower().rstrip("/").removesuffix(".git"))[-2:]

"""The plugins that `dsh plugin add` has given a profile."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from dsh_acp.errors import UsageError

from .rows import Row, apply_patch, read_yaml

MANIFEST = "plugins.yml"
PACKAGES = "packages"


class Added(NamedTuple):
    name: str  # of the package, or of the row for a single file
    source: str  # what `add` took; absolute if it is a path
    folder: str | None = None  # under `packages`, where a package is installed with its dependencies
    bundles: Sequence[str] = ()  # patch files under that folder

    def insert_into(self, rows: dict[str, Row], profile: Path) -> None:
        if self.folder is None:
            apply_patch(rows, [{"insert": [{"id": self.name, "name": self.source}]}], profile / MANIFEST)
        for bundle in (profile / PACKAGES / (self.folder or "") / each for each in self.bundles):
            apply_patch(rows, read_yaml(bundle), bundle)


def read_added(profile: Path) -> list[Added]:
    manifest = profile / MANIFEST
    try:
        return [Added(**entry) for entry in read_yaml(manifest) or ()] if manifest.exists() else []
    except TypeError:
        raise UsageError(
            f"{manifest} is damaged. Delete it, and add the plugins again with `dsh plugin add`."
        ) from None


def put_on_path(profile: Path, added: Sequence[Added]) -> None:
    """At the end, so that no plugin's dependency replaces one of ours."""
    packages = profile / PACKAGES
    others = [entry for entry in sys.path if not entry.startswith(f"{packages}/")]
    sys.path[:] = others + [str(packages / each.folder) for each in added if each.folder]

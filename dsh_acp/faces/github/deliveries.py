"""The deliveries that were accepted. Each is a file, which holds its pull request until that is reviewed."""

from __future__ import annotations

import time
from dataclasses import asdict
from pathlib import Path

from dsh_acp.home import write_private
from dsh_acp.kernel.shapes import parse
from dsh_acp.text.encoding import digest, from_json, to_json

from .pulls import Pull

REMEMBERED = 90 * 86_400  # seconds; GitHub can deliver again for three days


class Deliveries:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        for done in folder.glob("*.done"):
            if done.stat().st_mtime < time.time() - REMEMBERED:
                done.unlink()

    def is_known(self, delivery: str) -> bool:
        return any((self._folder / f"{digest(delivery)}.{state}").exists() for state in ("waiting", "done"))

    def add(self, delivery: str, pull: Pull) -> None:
        write_private(self._folder / f"{digest(delivery)}.waiting", to_json(asdict(pull)))

    def waiting(self) -> list[Path]:
        """List those that are still to be reviewed, oldest first."""
        return sorted(self._folder.glob("*.waiting"), key=lambda path: path.stat().st_mtime_ns)

    def read(self, waiting: Path) -> Pull:
        return parse(Pull, from_json(waiting.read_bytes()))

    def finish(self, waiting: Path) -> None:
        waiting.replace(waiting.with_suffix(".done"))

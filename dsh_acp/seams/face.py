"""What the launcher and the face of a profile give each other."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple

import anyio

from dsh_acp.kernel import Key


class Launch(NamedTuple):
    """The descriptors are private copies: 0 and 1 lead elsewhere, so no `print` and no child can touch them."""

    stdin: int
    stdout: int
    options: Mapping[str, Any]  # from the command line
    interrupted: anyio.Event  # set on SIGINT or SIGTERM: the face should cancel its work and return


LAUNCH = Key[Launch]("launch", "The process's own stdin and stdout, and its command line.")
FACE = Key[Callable[[], Awaitable[int]]]("face", "Runs once all rows are mounted, and returns the exit status.")

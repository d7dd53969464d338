"""What the launcher and the face of a profile give each other."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple

import anyio

from dsh_acp.kernel import Key, task_group


class Launch(NamedTuple):
    """The descriptors are private copies: 0 and 1 lead elsewhere, so no `print` and no child can touch them."""

    stdin: int
    stdout: int
    options: Mapping[str, Any]  # from the command line
    interrupted: anyio.Event  # set on SIGINT or SIGTERM: the face should cancel its work and return

    async def unless_interrupted(self, work: Callable[[], Awaitable[object]]) -> bool:
        """Run `work`, and cancel it on a signal. Returns whether it ended by itself."""

        async def watch() -> None:
            await self.interrupted.wait()
            tasks.cancel_scope.cancel()

        async with task_group() as tasks:
            tasks.start_soon(watch)
            await work()
            tasks.cancel_scope.cancel()
        return not self.interrupted.is_set()


LAUNCH = Key[Launch]("launch", "The process's own stdin and stdout, and its command line.")
FACE = Key[Callable[[], Awaitable[int]]]("face", "Runs once all rows are mounted, and returns the exit status.")

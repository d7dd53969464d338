"""A child on this machine, which can be closed in a cancelled task."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping

import anyio

from dsh_acp.seams.subprocess import Wiring

from .child import Child

WATCHDOG = os.path.join(os.path.dirname(__file__), "watchdog.py")


class LocalProcess(Child):
    def __init__(
        self, cwd: str, env: Mapping[str, str], wiring: Wiring, on_close: Callable[[LocalProcess], None]
    ) -> None:
        super().__init__([WATCHDOG], cwd, env, wiring)
        self._on_close = on_close

    async def aclose(self) -> None:
        with anyio.CancelScope(shield=True):
            await super().aclose()
        self._on_close(self)

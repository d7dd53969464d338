"""Child processes. With `fs` it forms the execution world, and the two are swapped together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, Protocol

from dsh_acp.kernel import Key

# `output`: no stdin, and stderr joined to stdout. `pipes`: stdin, stdout and stderr apart. `terminal`: a PTY.
Wiring = Literal["output", "pipes", "terminal"]


class Process(Protocol):
    async def read(self) -> bytes:
        """The next piece of stdout, or nothing at its end."""

    async def read_errors(self) -> bytes:
        """The same for stderr, where it is apart."""

    async def write(self, data: bytes) -> None: ...

    async def close_stdin(self) -> None: ...

    async def wait(self) -> int:
        """The exit status; 128 plus the signal's number if it was killed."""

    async def aclose(self) -> None:
        """Kill the process and all that it started, and free its pipes. It works in a cancelled task, and twice."""


class Subprocess(Protocol):
    async def spawn(
        self, argv: Sequence[str], *, cwd: str, env: Mapping[str, str] | None = None, wiring: Wiring = "output"
    ) -> Process:
        """Start a program, or raise `OSError`. `env` is added to an environment that holds no keys or tokens."""

    async def which(self, program: str) -> str | None: ...


SUBPROCESS = Key[Subprocess]("subprocess", "Starts processes in the execution world. None outlives `dsh`.")

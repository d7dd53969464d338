"""Signing in to a cloud by its maker's library."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar

import anyio

from dsh_acp.errors import AuthRequired, DshError, UsageError
from dsh_acp.text.excerpts import first_line


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise UsageError(f"The provider {extra} needs an extra. Install dsh-acp[{extra}].") from None


class SignIn(ABC):
    """Makes the headers that authorise a request. The libraries block, so they run in a thread."""

    extra: ClassVar[str]
    advice: ClassVar[str]

    async def headers(self, method: str, url: str, body: bytes) -> dict[str, str]:
        try:
            with needing_extra(self.extra):
                return await anyio.to_thread.run_sync(self.authorise, method, url, body, abandon_on_cancel=True)
        except DshError:
            raise
        except Exception as error:  # each library has many errors, and no base class for them all
            cause = first_line(str(error), 300).rstrip(".")
            raise AuthRequired(f"Cannot sign in to {self.extra}: {cause}. {self.advice}") from None

    @abstractmethod
    def authorise(self, method: str, url: str, body: bytes) -> dict[str, str]: ...

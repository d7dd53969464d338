"""Picks the way to a server, and words each failure of the connection."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from dsh_acp.errors import UsageError
from dsh_acp.seams.llm import LlmError
from dsh_acp.wire.http_settings import USER_AGENT, proxy_for

from ..address import Address
from .direct import DirectPool
from .pool import Broken, Pool, Response, Unreachable

HEADERS = {"user-agent": USER_AGENT, "content-type": "application/json", "accept-encoding": "identity"}


class Transport:
    """Sends requests to one server."""

    def __init__(self, address: Address, idle: float) -> None:
        self._address = address
        self._idle = idle
        self._server = address.origin
        open_pool: Callable[[str, float], Pool] = DirectPool
        if proxy_for(address.origin):
            from .proxied import ProxiedPool

            open_pool = ProxiedPool
            self._server += " through the proxy"
        try:
            self._pool = open_pool(address.origin, idle)
        except ValueError:
            raise UsageError(f"Set {address.source} to a valid URL.") from None

    async def send(self, endpoint: str, headers: dict[str, str], body: Sequence[bytes]) -> Response:
        """POST the pieces of `body`, or GET if there is none. The caller reads and closes the response."""
        with self._reporting():
            return await self._pool.send(self._address.url(endpoint), HEADERS | headers, body)

    async def read(self, response: Response, feed: Callable[[bytes], None]) -> None:
        """Pass the body to `feed` as it arrives."""
        with self._reporting():
            while data := await response.receive():
                feed(data)

    async def close(self) -> None:
        await self._pool.aclose()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        server = self._server
        try:
            yield
        except TimeoutError:
            raise LlmError(f"{server} was silent for {self._idle:g} s (streamIdleTimeoutMs).", "transient") from None
        except Unreachable as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                advice = "If it comes from your own authority, set SSL_CERT_FILE to that CA bundle."
                raise LlmError(f"The certificate of {server} is not trusted: {error}. {advice}") from None
            advice = f"Check the network, that the server runs, and {self._address.source}."
            lasting = str(error).startswith(("[SSL: WRONG_VERSION", "[SSL: RECORD_LAYER", "403", "407"))
            message = f"Cannot connect to {server}: {str(error) or 'no answer'}. {advice}"
            raise LlmError(message, "fatal" if lasting else "transient") from None
        except Broken as error:
            raise LlmError(f"The connection to {server} broke: {str(error).rstrip('.')}.", "transient") from None

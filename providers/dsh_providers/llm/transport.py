"""Kept-alive connections to one server. A bare transport follows no redirect, and keeps no cookie."""

from __future__ import annotations

import ssl
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from dsh_acp.errors import UsageError
from dsh_acp.seams.llm import LlmError
from dsh_acp.wire.http_client import USER_AGENT, httpx, new_transport, proxy_for

from .address import Address

Response = httpx.Response
CONNECT_TIMEOUT = 15  # seconds
HEADERS = {"user-agent": USER_AGENT, "content-type": "application/json", "accept-encoding": "identity"}


class Transport:
    """Sends requests to one server, and words each failure of the connection."""

    def __init__(self, address: Address, idle: float) -> None:
        self._address = address
        self._idle = idle
        self._urls: dict[str, httpx.URL] = {}
        try:
            origin = httpx.URL(address.url(""))
        except (httpx.InvalidURL, ValueError):
            raise UsageError(f"Set {address.source} to a valid URL.") from None
        self._route = " through the proxy" if proxy_for(origin) else ""
        self._pool = new_transport(origin)

    async def send(self, endpoint: str, headers: dict[str, str], body: bytes | None) -> Response:
        """POST `body`, or GET if there is none. The caller reads and closes the response."""
        if endpoint not in self._urls:
            self._urls[endpoint] = httpx.URL(self._address.url(endpoint))
        timeout = {"connect": CONNECT_TIMEOUT, "read": self._idle, "write": self._idle}
        method = "POST" if body else "GET"
        url = self._urls[endpoint]
        request = httpx.Request(method, url, headers=HEADERS | headers, content=body, extensions={"timeout": timeout})
        with self._reporting():
            return await self._pool.handle_async_request(request)

    async def read(self, response: Response, feed: Callable[[bytes], None]) -> None:
        """Pass the body to `feed`: each time, all that has arrived."""
        # httpx yields each HTTP chunk alone, however many came in one read. Only the socket knows when none is left.
        socket = response.extensions["network_stream"]
        receive = socket.read
        arrived = bytearray()

        def pass_on() -> None:
            if data := bytes(arrived):
                arrived.clear()
                feed(data)

        def pass_on_then_receive(max_bytes: int, timeout: float | None = None) -> Awaitable[bytes]:
            pass_on()
            return receive(max_bytes, timeout)  # type: ignore[no-any-return]

        assert isinstance(response.stream, httpx.AsyncByteStream)
        socket.read = pass_on_then_receive
        try:
            with self._reporting():
                async for chunk in response.stream:
                    arrived += chunk
        finally:
            del socket.read
            pass_on()

    async def close(self) -> None:
        await self._pool.aclose()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        server = self._address.origin + self._route
        try:
            yield
        except (httpx.ReadTimeout, httpx.WriteTimeout):
            raise LlmError(f"{server} was silent for {self._idle:g} s (streamIdleTimeoutMs).", "transient") from None
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                advice = "If it comes from your own authority, set SSL_CERT_FILE to that CA bundle."
                raise LlmError(f"The certificate of {server} is not trusted: {error}. {advice}") from None
            advice = f"Check the network, that the server runs, and {self._address.source}."
            lasting = str(error).startswith(("[SSL: WRONG_VERSION", "[SSL: RECORD_LAYER", "403", "407"))
            message = f"Cannot connect to {server}: {str(error) or 'no answer'}. {advice}"
            raise LlmError(message, "fatal" if lasting else "transient") from None
        except (httpx.TransportError, ssl.SSLError) as error:
            cause = str(error).rstrip(".") or type(error).__name__
            raise LlmError(f"The connection to {server} broke: {cause}.", "transient") from None

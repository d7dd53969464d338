"""Reaches a server through a proxy, with httpx."""

from __future__ import annotations

import ssl
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from dsh_acp.wire.http_client import httpx, new_transport

from .pool import CONNECT_TIMEOUT, Broken, Unreachable


class ProxiedResponse:
    """Reads one response of httpx."""

    def __init__(self, response: httpx.Response) -> None:
        self.status = response.status_code
        self.reason = response.reason_phrase
        self.headers: Mapping[str, str] = response.headers
        self._response = response
        self._chunks = response.aiter_raw()

    async def receive(self) -> bytes:
        with _plain_errors():
            return await anext(self._chunks, b"")

    async def aclose(self) -> None:
        await self._response.aclose()


class ProxiedPool:
    """Sends each request through the proxy that the environment sets for the server."""

    def __init__(self, origin: str, idle: float) -> None:
        self._transport = new_transport(httpx.URL(origin))
        self._timeout = {"connect": CONNECT_TIMEOUT, "read": idle, "write": idle}

    async def send(self, url: str, headers: dict[str, str], body: Sequence[bytes]) -> ProxiedResponse:
        method = "POST" if body else "GET"
        with _plain_errors():
            content = b"".join(body) or None
            request = httpx.Request(
                method, url, headers=headers, content=content, extensions={"timeout": self._timeout}
            )
            return ProxiedResponse(await self._transport.handle_async_request(request))

    async def aclose(self) -> None:
        await self._transport.aclose()


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (httpx.ReadTimeout, httpx.WriteTimeout):
        raise TimeoutError from None
    except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError, httpx.InvalidURL) as error:
        raise Unreachable(str(error)) from None
    except (httpx.TransportError, ssl.SSLError) as error:
        raise Broken(str(error) or type(error).__name__) from None

"""Builds httpx's clients with the user's proxy and CA bundle.

Importing this module imports httpx, which is slow. Import it on use.
"""

from __future__ import annotations

import ssl
import sys

from dsh_acp.errors import UsageError

from .http_settings import KEEP_ALIVE, MAX_IDLE_CONNECTIONS, USER_AGENT, proxy_for, trusted_authorities

# httpx imports its command line, and with it click, rich and pygments, unless that import fails.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
import httpx as httpx  # noqa: E402

LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=MAX_IDLE_CONNECTIONS, keepalive_expiry=KEEP_ALIVE)


def new_client(url: str | httpx.URL, timeout: float) -> httpx.AsyncClient:
    """Build a client for the server of `url`. It follows no redirect, and `timeout` is in seconds for each wait."""
    transport = new_transport(httpx.URL(url))
    return httpx.AsyncClient(transport=transport, timeout=timeout, headers={"user-agent": USER_AGENT}, trust_env=False)


def new_transport(url: httpx.URL) -> httpx.AsyncHTTPTransport:
    """Keep connections to the server of `url`. Raises `UsageError` if the proxy or the CA bundle is wrong."""
    proxy_url = proxy_for(url)
    secure_proxy = proxy_url.startswith("https:")
    # Loading the authorities is slow, and plain HTTP needs none.
    tls = trusted_authorities() if secure_proxy or url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        proxy_tls = tls if secure_proxy else None
        proxy = httpx.Proxy(proxy_url, ssl_context=proxy_tls) if proxy_url else None
        return httpx.AsyncHTTPTransport(tls, proxy=proxy, limits=LIMITS)
    except ImportError:
        raise UsageError("A SOCKS proxy needs the package socksio. Install it, or use an HTTP proxy.") from None
    except (httpx.InvalidURL, ValueError):
        variables = f"{url.scheme.upper()}_PROXY or ALL_PROXY"
        raise UsageError(f"{variables} is not a proxy's URL, such as http://host:3128.") from None

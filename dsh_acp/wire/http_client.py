"""The one place that builds HTTP clients, so that proxies and CA bundles apply alike to every request.

Importing this module imports httpx, which is slow. Import it on use.
"""

from __future__ import annotations

import os
import ssl
import sys
import urllib.request

from dsh_acp.errors import UsageError
from dsh_acp.version import __version__

# httpx imports its command line, and with it click, rich and pygments, unless that import fails.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
import httpx as httpx  # noqa: E402

USER_AGENT = f"dsh-acp/{__version__}"
CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=8, keepalive_expiry=90)


def new_client(url: str | httpx.URL, timeout: float) -> httpx.AsyncClient:
    """A client for the server of `url`. It follows no redirect, and `timeout` is in seconds for each wait."""
    transport = new_transport(httpx.URL(url))
    return httpx.AsyncClient(transport=transport, timeout=timeout, headers={"user-agent": USER_AGENT}, trust_env=False)


def new_transport(url: httpx.URL) -> httpx.AsyncHTTPTransport:
    """Kept-alive connections to the server of `url`. Raises `UsageError` if the proxy or the CA bundle is wrong."""
    proxy_url = proxy_for(url)
    secure_proxy = proxy_url.startswith("https:")
    # Loading the authorities is slow, and plain HTTP needs none.
    tls = _trusted_authorities() if secure_proxy or url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        proxy = httpx.Proxy(proxy_url, ssl_context=tls if secure_proxy else None) if proxy_url else None
        return httpx.AsyncHTTPTransport(tls, proxy=proxy, limits=LIMITS)
    except ImportError:
        raise UsageError("A SOCKS proxy needs the package socksio. Install it, or use an HTTP proxy.") from None
    except (httpx.InvalidURL, ValueError):
        variables = f"{url.scheme.upper()}_PROXY or ALL_PROXY"
        raise UsageError(f"{variables} is not a proxy's URL, such as http://host:3128.") from None


def proxy_for(url: httpx.URL) -> str:
    """The proxy that the environment sets for `url`, or "" for a direct connection."""
    proxies = urllib.request.getproxies()
    proxy = (proxies.get(url.scheme) or proxies.get("all") or "").strip()
    if not proxy or any(map(urllib.request.proxy_bypass, (url.host, url.netloc.decode()))):
        return ""
    return proxy if "://" in proxy else f"http://{proxy}"


def _trusted_authorities() -> ssl.SSLContext:
    variable = next((name for name in CA_VARIABLES if os.environ.get(name)), None)
    if variable is None:
        return httpx.create_ssl_context()
    bundle = os.environ[variable]
    try:
        return ssl.create_default_context(cafile=bundle, capath=os.environ.get("SSL_CERT_DIR") or None)
    except OSError as error:
        raise UsageError(f"Cannot load the CA bundle {bundle} that {variable} names: {error.strerror}.") from None

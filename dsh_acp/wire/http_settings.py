"""Reads the proxy and the CA bundle from the environment, so that they apply alike to every request."""

from __future__ import annotations

import os
import ssl
import sys
from urllib.parse import urlsplit

from dsh_acp.errors import UsageError
from dsh_acp.version import __version__

USER_AGENT = f"dsh-acp/{__version__}"
CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
MAX_IDLE_CONNECTIONS = 8
KEEP_ALIVE = 90  # seconds


def proxy_for(url: object) -> str:
    """Return the proxy that is set for `url`, or "" for a direct connection."""
    names_a_proxy = any(name.endswith("_proxy") and name != "no_proxy" for name in map(str.lower, os.environ))
    if sys.platform == "linux" and not names_a_proxy:
        return ""
    import urllib.request  # slow

    parts = urlsplit(str(url))
    proxies = urllib.request.getproxies()
    proxy = (proxies.get(parts.scheme) or proxies.get("all") or "").strip()
    names = (parts.hostname or "", parts.netloc.rpartition("@")[2])
    if not proxy or any(map(urllib.request.proxy_bypass, names)):
        return ""
    return proxy if "://" in proxy else f"http://{proxy}"


def trusted_authorities() -> ssl.SSLContext:
    """Load the CA bundle, which is slow. Raises `UsageError` if the one that the user named cannot be read."""
    folder = os.environ.get("SSL_CERT_DIR") or None
    variable = next((name for name in CA_VARIABLES if os.environ.get(name)), None)
    if variable is None:
        import certifi

        return ssl.create_default_context(cafile=None if folder else certifi.where(), capath=folder)
    bundle = os.environ[variable]
    try:
        return ssl.create_default_context(cafile=bundle, capath=folder)
    except OSError as error:
        raise UsageError(f"Cannot load the CA bundle {bundle} that {variable} names: {error.strerror}.") from None

"""A base URL, as people paste it."""

import re
from urllib.parse import unquote, urlsplit

from dsh_acp.errors import UsageError


class Address:
    """Splits a base URL into what is sent, what is shown and what is secret."""

    def __init__(self, url: str, source: str) -> None:
        """`source` names the variable or the config key that sets it."""
        try:
            parts = urlsplit(url)
            sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and " " not in url
        except ValueError:
            sound = False
        if not sound:  # the value is not shown, since it may be a key in the wrong place
            raise UsageError(f"Set {source} to a URL that starts with http:// or https://, such as https://host/v1.")
        self.source = source
        self.origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        self.path = re.sub(r"(/chat/completions|/v1/messages|/responses)?/*$", "", parts.path, count=1)
        self.query = f"?{parts.query}" if parts.query else ""
        self.host = parts.hostname or ""
        self.user = unquote(parts.username or "")
        self.password = unquote(parts.password or "")
        self.shown = self.origin + self.path

    def url(self, endpoint: str) -> str:
        base = self.path.removesuffix("/v1") if endpoint.startswith("/v1/") else self.path
        query = self.query.replace("?", "&", 1) if "?" in endpoint else self.query
        return f"{self.origin}{base}{endpoint}{query}"

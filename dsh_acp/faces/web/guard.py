"""Decides who may reach the server, which is a door to a shell."""

from __future__ import annotations

import hmac
import ipaddress
import secrets
import time
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

CODE_LIFE = 120  # seconds
TOKEN_PROTOCOL = "bearer."  # a browser cannot set headers on a WebSocket, but can offer subprotocols
GUARDED = ("/acp", "/api/")
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "frame-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
HEADERS = {
    "content-security-policy": POLICY,
    "x-content-type-options": "nosniff",
    "x-dns-prefetch-control": "off",
    "referrer-policy": "no-referrer",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-cache",
}


class Secrets:
    """Holds the token, in memory alone, and a code that can be traded for it once.

    The browser is started with the code, since any process can read another's command line.
    """

    def __init__(self) -> None:
        self.token = secrets.token_hex(24)
        self._code = ""
        self._code_expires = 0.0

    def new_code(self) -> str:
        self._code = secrets.token_hex(24)
        self._code_expires = time.monotonic() + CODE_LIFE
        return self._code

    def trade(self, code: str) -> str | None:
        if time.monotonic() > self._code_expires or not hmac.compare_digest(code.encode(), self._code.encode()):
            return None
        self._code_expires = 0
        return self.token

    def is_shown_in(self, scope: Scope) -> bool:
        scheme, _, bearer = Headers(scope=scope).get("authorization", "").partition(" ")
        shown = [bearer.strip()] if scheme.lower() == "bearer" else []
        shown += [each.removeprefix(TOKEN_PROTOCOL) for each in scope.get("subprotocols", ())]
        return any(hmac.compare_digest(each.encode(), self.token.encode()) for each in shown)


class Guard:
    """Checks the host, the origin and the token of each request, and adds the policy to each answer."""

    def __init__(self, app: ASGIApp, secrets: Secrets, host_names: Collection[str]) -> None:
        self._app = app
        self._secrets = secrets
        self._host_names = {"localhost", *(name.lower() for name in host_names)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        refusal = self._refusal(scope)
        if refusal is None:
            await self._app(scope, receive, send_with_policy)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})  # before it is accepted, which is a 403
        else:
            await refusal(scope, receive, send_with_policy)

    def _refusal(self, scope: Scope) -> PlainTextResponse | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        if not self._is_ours(host):
            return PlainTextResponse("This is not a name of this server. See allowedHosts of the row web.\n", 403)
        if headers.get("origin", f"http://{host}").lower() not in (f"http://{host}", f"https://{host}"):
            return PlainTextResponse("Only the page itself may call this server.\n", 403)
        needs_token = scope["type"] == "websocket" or scope["path"].startswith(GUARDED)
        if needs_token and not self._secrets.is_shown_in(scope):
            return PlainTextResponse("Send the token that `dsh web` printed, as `Authorization: Bearer`.\n", 401)
        return None

    def _is_ours(self, host: str) -> bool:
        """Refuse a stranger's name, which its owner could point at this machine. An address cannot be moved."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._host_names or bool(ipaddress.ip_address(name))
        except ValueError:
            return False

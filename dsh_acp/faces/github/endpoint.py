"""`POST /github`, served by uvicorn."""

from __future__ import annotations

import hmac
import socket
from collections.abc import Callable
from urllib.parse import parse_qs

import anyio
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse
from starlette.routing import Route

from dsh_acp.text.encoding import Json, from_json
from dsh_acp.wire.http_server import serve_http

LARGEST_BODY = 2 * 2**20  # a pull request's event has about 30 KB, and its text at most 65,536 characters
BODY_DEADLINE = 10  # seconds, after which GitHub has given up too
MAX_CONNECTIONS = 100
Accept = Callable[[str, str, Json], tuple[int, str]]  # from event, delivery and payload to status and text


async def serve(listener: socket.socket, secret: bytes, accept: Accept, stop: anyio.Event) -> None:
    async def github(request: Request) -> PlainTextResponse:
        status, text = await _answer(request, secret, accept)
        return PlainTextResponse(f"{text}\n", status)

    app = Starlette(routes=[Route("/github", github, methods=["POST"])])
    await serve_http(app, listener, stop, limit_concurrency=MAX_CONNECTIONS)


async def _answer(request: Request, secret: bytes, accept: Accept) -> tuple[int, str]:
    body = bytearray()
    too_large = (413, f"The body may have at most {LARGEST_BODY:,} bytes.")
    if int(request.headers.get("content-length", 0)) > LARGEST_BODY:
        return too_large
    try:
        with anyio.fail_after(BODY_DEADLINE):
            async for chunk in request.stream():
                body += chunk
                if len(body) > LARGEST_BODY:
                    return too_large
    except (TimeoutError, ClientDisconnect):
        return 408, "The body did not arrive."
    expected = f"sha256={hmac.digest(secret, body, 'sha256').hex()}"
    if not hmac.compare_digest(expected.encode(), request.headers.get("x-hub-signature-256", "").encode()):
        return 401, "X-Hub-Signature-256 does not match. Check the webhook's secret."
    event, delivery = (request.headers.get(f"x-github-{name}", "") for name in ("event", "delivery"))
    try:
        text = body.decode()
        is_form = text.startswith("payload=")
        payload = from_json(parse_qs(text)["payload"][0] if is_form else text)
    except (ValueError, KeyError):
        payload = None
    if not (event and delivery and isinstance(payload, dict)):
        return 400, "A delivery has X-GitHub-Event, X-GitHub-Delivery, and a JSON object."
    return accept(event, delivery, payload)

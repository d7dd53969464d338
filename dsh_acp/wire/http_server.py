"""Serves HTTP with uvicorn, inside dsh's own event loop."""

from __future__ import annotations

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import anyio
import uvicorn
from starlette.types import ASGIApp

from dsh_acp.errors import UsageError

SHUTDOWN_TIMEOUT = 5  # seconds, which is more than a JSON-RPC peer gives its handlers


class _Server(uvicorn.Server):
    """Leaves the signals to the launcher."""

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


def listen(host: str, port: int, way_out: str) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise UsageError(f"Cannot listen on {host}:{port}: {error}. {way_out}") from None


async def serve_http(app: ASGIApp, listener: socket.socket, stop: anyio.Event, **settings: Any) -> None:
    """Serve until `stop` is set. The `settings` are uvicorn's."""
    config = uvicorn.Config(
        app,
        http="h11",  # it bounds the size of headers
        lifespan="off",
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT,
        **settings,
    )
    server = _Server(config)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(server.serve, [listener])
        await stop.wait()
        server.should_exit = True

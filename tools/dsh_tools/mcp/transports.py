"""Carries MCP messages over HTTP, or over the pipes of a process."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp import types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage

from dsh_acp.kernel import task_group
from dsh_acp.seams.subprocess import Process
from dsh_acp.text.encoding import from_json
from dsh_acp.wire.framing import read_lines

from .config import ServerConfig

LONGEST_MESSAGE = 64 * 2**20  # bytes
TIMEOUT = 30  # seconds to connect
SSE_SILENCE = 86_400  # seconds


@asynccontextmanager
async def over_http(config: ServerConfig, auth: httpx2.Auth | None) -> AsyncIterator[Any]:
    if config.type == "sse":
        async with sse_client(
            config.url, config.headers, TIMEOUT, SSE_SILENCE, auth=auth, max_sse_event_size=LONGEST_MESSAGE
        ) as streams:
            yield streams
        return

    async def explain_refusal(response: httpx2.Response) -> None:
        if auth is None and response.status_code in (401, 403) and response.request.method == "POST":
            raise PermissionError(f"it refuses us with HTTP {response.status_code}; check its Authorization header")

    timeout = httpx2.Timeout(TIMEOUT, read=None)
    hooks = {"response": [explain_refusal]}
    async with (
        httpx2.AsyncClient(headers=config.headers, timeout=timeout, event_hooks=hooks, auth=auth) as http,
        streamable_http_client(config.url, http_client=http, max_sse_event_size=LONGEST_MESSAGE) as streams,
    ):
        yield streams


@asynccontextmanager
async def over_pipes(process: Process) -> AsyncIterator[Any]:
    """The package's own stdio transport starts a process that would outlive us if we were killed."""
    deliver, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, collect = anyio.create_memory_object_stream[SessionMessage]()
    async with deliver, incoming, outgoing, collect, task_group() as tasks:
        tasks.start_soon(_receive, process, deliver)
        tasks.start_soon(_send, process, collect)
        yield incoming, outgoing
        tasks.cancel_scope.cancel()


async def _receive(process: Process, deliver: MemoryObjectSendStream[SessionMessage | Exception]) -> None:
    with deliver, suppress(anyio.BrokenResourceError):
        async for line in read_lines(process.read, LONGEST_MESSAGE):
            with suppress(ValueError):  # many servers print their log here too
                data = from_json(line.decode("utf-8-sig", "replace"))
                await deliver.send(SessionMessage(types.jsonrpc_message_adapter.validate_python(data)))


async def _send(process: Process, collect: MemoryObjectReceiveStream[SessionMessage]) -> None:
    async for each in collect:
        with suppress(OSError):  # it has ended, which its output shows
            await process.write(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")

"""A connection through the `mcp` package. This module takes over a second to import."""

from __future__ import annotations

import base64
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp import Client, MCPError, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp.shared.message import SessionMessage

from dsh_acp.agent.tools import Call, Result
from dsh_acp.errors import ToolError
from dsh_acp.kernel import task_group
from dsh_acp.seams.subprocess import Process
from dsh_acp.session.messages import Image
from dsh_acp.text.encoding import Json, from_json, to_json
from dsh_acp.version import __version__
from dsh_acp.wire.framing import read_lines
from dsh_tools.image import as_image

from .config import ServerConfig

LONGEST_MESSAGE = 64 * 2**20  # bytes
MAX_TOOLS = 1000  # of one server

for _name in ("mcp", "client"):  # their tracebacks may hold a key, and each failure is reported as a notice
    logging.getLogger(_name).setLevel(logging.CRITICAL)


class Connection:
    def __init__(self, client: Client) -> None:
        self._client = client
        self.instructions = client.instructions or ""

    async def tools(self) -> list[Json]:
        found: list[Json] = []
        cursor = None
        for _ in range(MAX_TOOLS if self._client.server_capabilities.tools else 0):
            page = await self._client.list_tools(cursor=cursor)
            found += [each.model_dump(by_alias=True, exclude_none=True) for each in page.tools]
            if len(found) > MAX_TOOLS:
                raise ValueError(f"it has more than {MAX_TOOLS} tools")
            if not (cursor := page.next_cursor):
                break
        return found

    async def call(self, name: str, call: Call) -> Result:
        """Raises `ConnectionError` if the server is gone."""

        async def show(progress: float, total: float | None, message: str | None) -> None:
            call.show((message or (f"{progress:g} of {total:g}" if total else f"{progress:g}")) + "\n")

        try:
            return _result(await self._client.call_tool(name, call.arguments, progress_callback=show))
        except (ConnectionClosedError, SessionNotFoundError) as error:
            raise ConnectionError(str(error)) from None
        except (MCPError, ValueError, RuntimeError) as error:
            raise ToolError("MCP_TOOL_ERROR", str(error)) from None

    async def watch(self, changed: Callable[[], object]) -> None:
        """Since the protocol of 2026, a server tells of new tools only when it is asked to."""
        if (tools := self._client.server_capabilities.tools) and tools.list_changed:
            with suppress(MCPError, RuntimeError, TimeoutError):
                async with self._client.listen(tools_list_changed=True) as changes:
                    async for _ in changes:
                        changed()


@asynccontextmanager
async def connect(
    config: ServerConfig, process: Process | None, changed: Callable[[], object]
) -> AsyncIterator[Connection]:
    async def on_message(message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            changed()

    transport = _pipes(process) if process else _http(config)
    us = types.Implementation(name="dsh", version=__version__)
    # An answer that misses its schema is still needed: the call has had its effect.
    async with Client(
        transport, client_info=us, message_handler=on_message, cache=None, validate_tool_results=False
    ) as client:
        yield Connection(client)


@asynccontextmanager
async def _http(config: ServerConfig) -> AsyncIterator[Any]:
    if config.type == "sse":
        async with sse_client(config.url, config.headers, 30, 86_400, max_sse_event_size=LONGEST_MESSAGE) as streams:
            yield streams
        return

    async def explain_refusal(response: httpx2.Response) -> None:
        if response.status_code in (401, 403) and response.request.method == "POST":
            raise PermissionError(f"it refuses us with HTTP {response.status_code}; check its Authorization header")

    timeout, hooks = httpx2.Timeout(30, read=None), {"response": [explain_refusal]}
    async with (
        httpx2.AsyncClient(headers=config.headers, timeout=timeout, event_hooks=hooks) as http,
        streamable_http_client(config.url, http_client=http, max_sse_event_size=LONGEST_MESSAGE) as streams,
    ):
        yield streams


@asynccontextmanager
async def _pipes(process: Process) -> AsyncIterator[Any]:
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


def _result(answer: types.CallToolResult) -> Result:
    parts = [_part(block) for block in answer.content]
    texts = [part for part in parts if isinstance(part, str)]
    if answer.structured_content is not None and not _repeats(answer.structured_content, texts):
        texts.append(to_json(answer.structured_content).decode())
    images = tuple(part for part in parts if isinstance(part, Image))
    text = "\n".join(texts) or ("(an image)" if images else "")
    return Result(f"MCP_TOOL_ERROR: {text}" if answer.is_error else text, answer.is_error, images)


def _repeats(data: object, texts: list[str]) -> bool:
    """Say whether the texts hold this data already. Servers wrap a value that is no object in one with one key."""
    parsed = list(map(_parsed, texts))
    wrapped = list(data.values()) if isinstance(data, dict) and len(data) == 1 else []
    return bool(texts) and any(value in (texts, parsed, *texts, *parsed) for value in (data, *wrapped))


def _parsed(text: str) -> object:
    try:
        return from_json(text)
    except ValueError:
        return text


def _part(block: types.ContentBlock) -> str | Image:
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent():
            return _image(block.data, "An image")
        case types.ResourceLink():
            return f"[{block.name}]({block.uri}) {block.description or ''}".rstrip()
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return f'<resource uri="{resource.uri}">\n{resource.text}\n</resource>'
        case types.EmbeddedResource(resource=types.BlobResourceContents() as blob):
            return _image(blob.blob, f"The resource {blob.uri}")
    return f"[Content of the type {block.type} was left out.]"


def _image(data: str, what: str) -> str | Image:
    try:
        decoded = base64.b64decode(data)
    except ValueError:
        decoded = b""
    try:
        return as_image(decoded)
    except ValueError as why:
        return f"[{what} was left out: it {why}.]"

"""Talks to one server through the `mcp` package. This module takes over a second to import."""

from __future__ import annotations

import logging
import warnings
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import anyio
import httpx2
from mcp import Client, MCPError, types
from mcp.client.oauth import OAuthError
from mcp.shared.exceptions import ConnectionClosedError, MCPDeprecationWarning, SessionNotFoundError

from dsh_acp.agent.tools import Call, Result
from dsh_acp.errors import ToolError
from dsh_acp.kernel import Signal, task_group
from dsh_acp.seams.subprocess import Process
from dsh_acp.session.content import Block
from dsh_acp.text.encoding import Json
from dsh_acp.text.excerpts import first_line
from dsh_acp.version import __version__

from . import content
from .config import ServerConfig
from .failures import NeedsSignIn, explain, needs_sign_in
from .transports import over_http, over_pipes

MAX_TOOLS = 1000  # of one server
MAX_PROMPTS = 100
MAX_RESOURCES = 1000
SHOW_EVERY = 0.1  # seconds between two showings of progress
NOTES_SHOWN = 5  # the newest, of those that came meanwhile
LIST_CHANGES = (
    types.ToolListChangedNotification,
    types.PromptListChangedNotification,
    types.ResourceListChangedNotification,
)

for _name in ("mcp", "client"):  # their tracebacks may hold a key, and each failure is reported as a notice
    logging.getLogger(_name).setLevel(logging.CRITICAL)
warnings.filterwarnings("ignore", category=MCPDeprecationWarning)  # servers still use what the protocol is retiring


async def _decline(request: Json) -> Json:
    return {"action": "cancel"}


class Peer(NamedTuple):
    """Holds our side of a connection: how the server is reached, and what it may ask of us."""

    process: Process | None = None
    auth: httpx2.Auth | None = None
    roots: Sequence[str] = ()
    answer: Callable[[Json], Awaitable[Json]] = _decline  # answers a question for the user
    changed: Callable[[], object] = lambda: None  # is called when a list is out of date


class Connection:
    """Makes requests. Each raises `ToolError`, `NeedsSignIn`, or `ConnectionError` if the server is gone."""

    def __init__(self, client: Client, secrets: set[str]) -> None:
        self._client = client
        self._secrets = secrets
        self._offers = client.server_capabilities
        self.instructions = client.instructions or ""

    async def tools(self) -> list[Json]:
        found = await self._list(self._client.list_tools, "tools", MAX_TOOLS + 1) if self._offers.tools else []
        if len(found) > MAX_TOOLS:
            raise ValueError(f"it has more than {MAX_TOOLS} tools")
        return found

    async def prompts(self) -> list[Json]:
        return await self._list(self._client.list_prompts, "prompts", MAX_PROMPTS) if self._offers.prompts else []

    async def resources(self, limit: int = MAX_RESOURCES) -> list[Json]:
        """List the resources, and then the templates of more."""
        if not self._offers.resources:
            return []
        found = await self._list(self._client.list_resources, "resources", limit)
        with suppress(ToolError):  # many servers have no such list
            found += await self._list(self._client.list_resource_templates, "resource_templates", limit)
        return found

    async def call(self, name: str, call: Call) -> Result:
        async with _showing_progress(call) as note:
            with self._translating():
                return content.of_call(await self._client.call_tool(name, call.arguments, progress_callback=note))

    async def prompt(self, name: str, arguments: dict[str, str]) -> list[Block]:
        with self._translating():
            return content.of_prompt(await self._client.get_prompt(name, arguments))

    async def read(self, uri: str) -> Result:
        with self._translating():
            return content.of_resource(await self._client.read_resource(uri))

    async def watch(self, changed: Callable[[], object]) -> None:
        """Since the protocol of 2026, a server tells of changed lists only when it is asked to."""
        lists = (self._offers.tools, self._offers.prompts, self._offers.resources)
        tools, prompts, resources = (bool(each and each.list_changed) for each in lists)
        if not (tools or prompts or resources):
            return
        with suppress(MCPError, OAuthError, RuntimeError, TimeoutError):
            async with self._client.listen(
                tools_list_changed=tools, prompts_list_changed=prompts, resources_list_changed=resources
            ) as changes:
                async for _ in changes:
                    changed()

    async def _list(self, fetch: Callable[..., Awaitable[Any]], field: str, limit: int) -> list[Json]:
        found: list[Json] = []
        cursor = None
        for _ in range(limit):  # a server may send empty pages for ever
            with self._translating():
                page = await fetch(cursor=cursor)
            found += [each.model_dump(mode="json", by_alias=True, exclude_none=True) for each in getattr(page, field)]
            if len(found) >= limit or not (cursor := page.next_cursor):
                break
        return found[:limit]

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except (ConnectionClosedError, SessionNotFoundError) as error:
            raise ConnectionError(str(error)) from None
        except OAuthError as error:
            if needs_sign_in(error):
                raise NeedsSignIn from None
            raise ToolError("MCP_UNAVAILABLE", f"The sign-in failed: {explain(error, self._secrets)}.") from None
        except (MCPError, ValueError, RuntimeError) as error:
            raise ToolError("MCP_TOOL_ERROR", str(error)) from None


@asynccontextmanager
async def _showing_progress(call: Call) -> AsyncIterator[Any]:
    """Yield the callback for progress. However many notes come, only a few are shown in each moment."""
    notes: deque[str] = deque(maxlen=NOTES_SHOWN)
    arrived = Signal()

    async def note(progress: float, total: float | None, message: str | None) -> None:
        notes.append(first_line(message or (f"{progress:g} of {total:g}" if total else f"{progress:g}"), 500))
        arrived.notify()

    def show() -> None:
        if notes:
            call.show("".join(f"{each}\n" for each in notes))
            notes.clear()

    async def keep_showing() -> None:
        while True:
            await arrived.until(lambda: notes)
            show()
            await anyio.sleep(SHOW_EVERY)

    async with task_group() as tasks:
        tasks.start_soon(keep_showing)
        yield note
        tasks.cancel_scope.cancel()
    show()


@asynccontextmanager
async def connect(config: ServerConfig, peer: Peer) -> AsyncIterator[Connection]:
    async def on_message(message: object) -> None:
        if isinstance(message, LIST_CHANGES):
            peer.changed()

    async def list_roots(context: object) -> types.ListRootsResult:
        roots = [{"uri": path.as_uri(), "name": path.name} for path in map(Path, peer.roots)]
        return types.ListRootsResult.model_validate({"roots": roots})

    async def elicit(context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
        return types.ElicitResult.model_validate(await peer.answer(params.model_dump(by_alias=True, exclude_none=True)))

    async with Client(
        over_pipes(peer.process) if peer.process else over_http(config, peer.auth),
        client_info=types.Implementation(name="dsh", version=__version__),
        message_handler=on_message,
        list_roots_callback=list_roots,
        elicitation_callback=elicit,
        cache=None,
        validate_tool_results=False,  # an answer that misses its schema is still needed: the call has had its effect
    ) as client:
        yield Connection(client, config.secrets())

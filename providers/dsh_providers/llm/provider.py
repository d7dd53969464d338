"""A provider for one server. This is imported at each start, so all that a request needs is left to `client`."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

import anyio

from dsh_acp.agent.agent import Agent
from dsh_acp.agent.events import OPENED
from dsh_acp.agent.models import MODELS
from dsh_acp.credentials import find_key, is_sendable
from dsh_acp.errors import AuthRequired, DshError, UsageError
from dsh_acp.home import HOME
from dsh_acp.kernel import Context, Plugin, plugin
from dsh_acp.seams.llm import Delta, ModelInfo, Reply, Request
from dsh_acp.text.encoding import Json

from .config import ServerConfig
from .truncation import warn_of_truncation

if TYPE_CHECKING:
    from .address import Address
    from .client import Client
    from .quirks import Habit

Format = Literal["chat", "messages"]
WARM_UP_DELAY = 0.5  # seconds: after the editor has its answer, and before a person has typed a prompt


class Vendor(NamedTuple):
    name: str
    prefix: str  # of its variables
    url: str
    models: tuple[ModelInfo, ...]
    unknown: ModelInfo
    wire: Callable[[str], Format]  # by the base URL's path
    thinking: Callable[[Request, Format], Json]  # the fields of a request that set its effort
    habits: frozenset[Habit] = frozenset()
    key_optional: bool = False  # once a base URL is set


class HttpProvider:
    def __init__(self, vendor: Vendor, config: ServerConfig, home: Path) -> None:
        self.vendor, self.config, self._home = vendor, config, home
        self.name = config.provider.strip() or vendor.name
        if "/" in self.name:
            raise UsageError("provider: the name cannot hold a slash, which parts it from the model's.")
        # A row for another server must not send it the vendor's key.
        foreign = self.name != vendor.name and bool(config.base_url.strip())
        prefix = re.sub(r"\W", "_", self.name.upper()) if foreign else vendor.prefix
        self.key_variable = config.api_key_env.strip() or f"{prefix}_API_KEY"
        self._url_source = f"the baseURL of {self.name}" if config.base_url.strip() else f"{prefix}_BASE_URL"
        self._url = config.base_url.strip() or os.environ.get(self._url_source, "").strip()
        self._key_optional = foreign or (vendor.key_optional and bool(self._url))
        self._client: Client | None = None
        self._building = anyio.Lock()

    def models(self) -> Sequence[str]:
        return [model.id for model in self.config.listed()] or [model.name for model in self.vendor.models]

    def describe(self, model: str) -> ModelInfo:
        undated = re.sub(r"-\d{8}$", "", model)
        known = next((each for each in self.vendor.models if each.name == undated), self.vendor.unknown)
        return self.config.describe(model, known)

    def missing_key(self) -> str | None:
        try:
            self._key()
        except UsageError as error:
            return str(error)
        return None

    def server(self) -> str:
        return self.address().shown

    def address(self) -> Address:
        from .address import Address

        return Address(self._url or self.vendor.url, self._url_source)

    async def complete(self, request: Request, on_delta: Callable[[Delta], None]) -> Reply:
        key = self._key()
        return await (await self._connect()).complete(request, key, on_delta)

    async def check(self, key: str | None = None) -> bool:
        key = key or self._key()
        return await (await self._connect()).check(key)

    async def warm_up(self) -> None:
        """Import and build what the first request needs. Nothing is sent, and that request reports what fails."""
        await anyio.sleep(WARM_UP_DELAY)
        with contextlib.suppress(DshError):
            await self._connect()

    async def close(self) -> None:
        if self._client:
            await self._client.close()

    def _key(self) -> str:
        variable, login = self.key_variable, f"run `dsh login {self.name}`"
        key = find_key(self._home, variable)
        if not key and not self._key_optional:
            raise AuthRequired(f"There is no API key for {self.name}: set {variable}, or {login}.")
        if not is_sendable(key):
            raise AuthRequired(f"{variable} holds a line break or a character that no key has: mend it, or {login}.")
        return key

    async def _connect(self) -> Client:
        if self._client is None:
            async with self._building:
                # In a thread, so that other sessions and a cancel need not wait for the imports.
                self._client = self._client or await anyio.to_thread.run_sync(self._build, abandon_on_cancel=True)
        return self._client

    def _build(self) -> Client:
        from .client import Client

        return Client(self)


def vendor_plugin(vendor: Vendor) -> Plugin:
    @plugin(inject=[MODELS, HOME], config=ServerConfig)
    def apply(ctx: Context, config: ServerConfig) -> None:
        provider = HttpProvider(vendor, config, ctx[HOME])

        async def warm_up(agent: Agent) -> None:
            if agent.model.startswith(f"{provider.name}/"):
                ctx.spawn("warm-up", provider.warm_up)

        ctx.effect(f"connections of {provider.name}", provider.close)
        ctx[MODELS].register(provider)
        ctx.on(OPENED, warm_up)
        warn_of_truncation(ctx, provider)

    return apply

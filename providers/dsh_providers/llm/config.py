"""The config of a provider's row."""

from __future__ import annotations

from typing import Annotated, Literal

from dsh_acp.kernel import AtLeast, Config, Positive
from dsh_acp.seams.llm import Price

from .catalogue.facts import Facts

Money = Annotated[float, AtLeast(0)]


class PriceConfig(Config):
    """Says what a million tokens cost."""

    input: Money
    output: Money
    cached: Money | None = None
    cache_write: Money | None = None
    currency: str = "USD"

    def price(self) -> Price:
        cached = self.input if self.cached is None else self.cached
        return Price(self.input, self.output, cached, self.currency, self.cache_write)


class ModelConfig(Config):
    """Describes one model, before any other source."""

    id: str
    context_window: Positive | None = None
    max_tokens: Positive | None = None
    images: bool | None = None
    efforts: list[str] | None = None
    price: PriceConfig | None = None


class ServerConfig(Config):
    """Says where a server is, how to sign in, and which models it has."""

    provider: str = ""
    base_url: str = ""
    api: Literal["chat", "responses", "messages"] | None = None
    api_key_env: str = ""
    api_key_command: str = ""
    api_key_ttl_ms: Positive = 300_000
    context_window: Positive | None = None
    max_tokens: Positive | None = None
    models: list[str | ModelConfig] | None = None
    stream_idle_timeout_ms: Positive = 300_000

    def listed(self) -> list[ModelConfig]:
        return [ModelConfig(id=model) if isinstance(model, str) else model for model in self.models or ()]

    def facts(self, name: str) -> Facts:
        """A model's own entry comes before the row's keys."""
        own = next((model for model in self.listed() if model.id == name), None) or ModelConfig(id=name)
        return Facts(
            window=own.context_window or self.context_window,
            max_tokens=own.max_tokens or self.max_tokens,
            images=own.images,
            efforts=None if own.efforts is None else tuple(own.efforts),
            price=own.price.price() if own.price else None,
        )

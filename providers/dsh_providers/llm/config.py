"""The config of a provider's row."""

from __future__ import annotations

from typing import Annotated

from dsh_acp.kernel import AtLeast, Config, Positive
from dsh_acp.seams.llm import ModelInfo, Price

Money = Annotated[float, AtLeast(0)]


class PriceConfig(Config):
    """For a million tokens."""

    input: Money
    output: Money
    cached: Money | None = None
    currency: str = "USD"

    def price(self) -> Price:
        return Price(self.input, self.output, self.input if self.cached is None else self.cached, self.currency)


class ModelConfig(Config):
    id: str
    context_window: Positive | None = None
    max_tokens: Positive | None = None
    images: bool | None = None
    efforts: list[str] | None = None
    price: PriceConfig | None = None


class ServerConfig(Config):
    provider: str = ""
    base_url: str = ""
    api_key_env: str = ""
    context_window: Positive | None = None
    max_tokens: Positive | None = None
    models: list[str | ModelConfig] | None = None
    stream_idle_timeout_ms: Positive = 300_000

    def listed(self) -> list[ModelConfig]:
        return [ModelConfig(id=model) if isinstance(model, str) else model for model in self.models or ()]

    def describe(self, name: str, known: ModelInfo) -> ModelInfo:
        """A model's own entry comes first, then the row's keys, then what is known of it."""
        own = next((model for model in self.listed() if model.id == name), None) or ModelConfig(id=name)
        window = own.context_window or self.context_window or known.context_window
        # The output shares the window, so a window that was made smaller takes the default limit down with it.
        limit = known.max_tokens and min(known.max_tokens, max(window // 3, 1))
        return ModelInfo(
            name,
            window,
            own.max_tokens or self.max_tokens or limit,
            known.images if own.images is None else own.images,
            known.efforts if own.efforts is None else tuple(own.efforts),
            own.price.price() if own.price else None,
        )

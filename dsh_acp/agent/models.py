"""The registry of model providers, and the choice of a model."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from dsh_acp.errors import AuthRequired, UsageError
from dsh_acp.home import HOME, write_private
from dsh_acp.kernel import Context, Key, Registry, plugin
from dsh_acp.seams.llm import ModelInfo, Provider


class Models(Registry[Provider]):
    def __init__(self, home: Path) -> None:
        super().__init__("model provider")
        self._last_picked = home / "last-model"

    def resolve(self, model: str) -> tuple[Provider, ModelInfo]:
        """The provider and the facts of a `provider/model`."""
        provider_name, _, name = model.partition("/")
        provider = self.find(provider_name)
        if provider is None or not name:
            known = ", ".join(each.name for each in self.all()) or "none"
            raise UsageError(f"{model!r} names no model. Write provider/model, where the providers are: {known}.")
        return provider, provider.describe(name)

    def require_key(self, model: str) -> None:
        if advice := self.resolve(model)[0].missing_key():
            raise AuthRequired(advice)

    def default(self) -> str:
        """`$DSH_MODEL`, else the model last picked, else the default of the first provider that has a key."""
        if named := os.environ.get("DSH_MODEL", "").strip():
            return named
        with contextlib.suppress(OSError, ValueError, UsageError):
            picked = self._last_picked.read_text("utf-8").strip()
            self.require_key(picked)
            return picked
        ready = self._ready()
        for provider in ready:
            if models := provider.models():
                return f"{provider.name}/{models[0]}"
        raise UsageError(f"The provider {ready[0].name} has no default model. Set DSH_MODEL={ready[0].name}/<model>.")

    def complete(self, model: str) -> str:
        """`provider/` means that provider's default model, and `/model` the first provider that has a key."""
        provider_name, slash, name = model.partition("/")
        provider = (self.find(provider_name) if provider_name else self._ready()[0]) if slash else None
        return f"{provider.name}/{name or ''.join(provider.models()[:1])}" if provider else model

    def remember(self, model: str) -> None:
        """Make the model that the user picked the default of later sessions."""
        with contextlib.suppress(OSError):
            write_private(self._last_picked, model.encode())

    def _ready(self) -> list[Provider]:
        if ready := [provider for provider in self.all() if provider.missing_key() is None]:
            return ready
        advice = next((provider.missing_key() for provider in self.all()), None)
        raise AuthRequired(advice or "No model provider is enabled. Enable a row such as llm-deepseek.")


MODELS = Key[Models]("llm", "The model providers.")


@plugin(inject=[HOME])
def apply(ctx: Context) -> None:
    ctx.provide(MODELS, Models(ctx[HOME]))

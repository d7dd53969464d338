"""Refuses every request to a model but one, whoever asks: a client, a fallback, a subagent or a plugin."""

from __future__ import annotations

from dsh_acp.agent import order
from dsh_acp.agent.events import STREAM, Generation
from dsh_acp.errors import UsageError
from dsh_acp.kernel import Config, Context, Next, plugin
from dsh_acp.seams.llm import Reply


class PinConfig(Config):
    """Names the one model, as provider/model."""

    model: str


@plugin(config=PinConfig)
def apply(ctx: Context, config: PinConfig) -> None:
    async def check(generation: Generation, next: Next[Generation, Reply]) -> Reply:
        model = f"{generation.provider.name}/{generation.request.model}"
        if model != config.model:
            raise UsageError(f"This run is pinned to {config.model}, so a request to {model} was not sent.")
        return await next(generation)

    ctx.on(STREAM, check, order=order.Any.LAST)

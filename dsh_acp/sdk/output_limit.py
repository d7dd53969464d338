"""The row behind the SDK's `max_tokens`. A patch of a provider's row would replace the user's config of it."""

from dsh_acp.agent.events import REQUEST, Header
from dsh_acp.kernel import Config, Context, Next, Positive, plugin


class LimitConfig(Config):
    max_tokens: Positive


@plugin(config=LimitConfig)
def apply(ctx: Context, config: LimitConfig) -> None:
    async def limit(header: Header, next: Next[Header, Header]) -> Header:
        return await next(header._replace(max_tokens=config.max_tokens))

    ctx.on(REQUEST, limit)

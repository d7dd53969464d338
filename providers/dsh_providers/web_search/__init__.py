"""Registers the search engine that the row names: SearXNG, Brave or Tavily."""

from __future__ import annotations

from dsh_acp.errors import UsageError
from dsh_acp.home import HOME
from dsh_acp.kernel import Context, plugin
from dsh_acp.seams.web_search import SEARCH_ENGINES

from .config import WebSearchConfig


@plugin(inject=[HOME, SEARCH_ENGINES], config=WebSearchConfig)
def apply(ctx: Context, config: WebSearchConfig) -> None:
    if config.provider is None:
        if config.base_url or config.api_key_env:
            raise UsageError("provider is missing. Set it to searxng, brave or tavily.")
        return
    from .engine import HttpSearchEngine

    ctx[SEARCH_ENGINES].register(HttpSearchEngine(config.provider, config, ctx[HOME]))

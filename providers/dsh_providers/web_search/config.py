"""The config of the row `web-search`."""

from typing import Literal

from dsh_acp.kernel import Config


class WebSearchConfig(Config):
    """Names a search engine, and says how it is reached."""

    provider: Literal["searxng", "brave", "tavily"] | None = None
    base_url: str = ""
    api_key_env: str = ""

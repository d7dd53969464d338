"""Azure OpenAI without a key."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

from . import variable
from .sign_in import SignIn

SCOPE = "https://cognitiveservices.azure.com/.default"


class AzureSignIn(SignIn):
    """Gets tokens from Microsoft Entra ID."""

    extra = "azure"
    advice = "Run `az login`, or set AZURE_OPENAI_API_KEY."

    def authorise(self, method: str, url: str, body: bytes) -> dict[str, str]:
        token = variable("AZURE_OPENAI_AD_TOKEN") or self._fresh_token()
        return {"authorization": f"Bearer {token}"}

    @cached_property
    def _fresh_token(self) -> Callable[[], str]:
        from azure.identity import DefaultAzureCredential, get_bearer_token_provider

        return get_bearer_token_provider(DefaultAzureCredential(), SCOPE)

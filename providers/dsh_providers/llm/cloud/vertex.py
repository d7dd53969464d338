"""Claude on Google's Vertex AI."""

from __future__ import annotations

from functools import cached_property
from typing import Any
from urllib.parse import quote

from dsh_acp.errors import AuthRequired
from dsh_acp.text.encoding import Json

from ..exchange import Exchange
from ..messages import Messages
from . import variable, vertex_region
from .sign_in import SignIn

SCOPE = "https://www.googleapis.com/auth/cloud-platform"


class VertexMessages(Messages):
    """Speaks Messages with the project and the model in the path."""

    models_path = None
    headers = staticmethod(Exchange.headers)

    def path(self) -> str:
        project = variable("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT")
        if not project:
            raise AuthRequired("Set ANTHROPIC_VERTEX_PROJECT_ID to the id of your Google Cloud project.")
        place = f"/projects/{quote(project, safe=':')}/locations/{quote(vertex_region(), safe='')}"
        return f"{place}/publishers/anthropic/models/{quote(self.request.model, safe='@')}:streamRawPredict"

    def fields(self) -> Json:
        fields = super().fields()
        del fields["model"]
        return fields | {"anthropic_version": "vertex-2023-10-16"}


class GoogleSignIn(SignIn):
    """Gets tokens from Google's application default credentials."""

    extra = "vertex"
    advice = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS."

    def authorise(self, method: str, url: str, body: bytes) -> dict[str, str]:
        from google.auth.transport.requests import Request

        if not self._credentials.valid:
            self._credentials.refresh(Request())
        headers: dict[str, str] = {}
        self._credentials.apply(headers)
        return headers

    @cached_property
    def _credentials(self) -> Any:
        import google.auth

        return google.auth.default(scopes=[SCOPE])[0]

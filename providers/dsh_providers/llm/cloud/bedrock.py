"""Claude on Amazon Bedrock."""

from __future__ import annotations

import base64
from collections.abc import Callable
from functools import cached_property
from typing import Any
from urllib.parse import quote

from dsh_acp.errors import AuthRequired
from dsh_acp.seams.llm import LlmError
from dsh_acp.text.encoding import Json, from_json

from ..exchange import Decoder, Exchange
from ..messages import Messages
from ..refusal import Refusal
from ..sse import MAX_STREAM
from . import variable
from .sign_in import SignIn, needing_extra

DEFAULT_REGION = "us-east-1"
STATUS_OF_EXCEPTION = {"validationException": 400, "throttlingException": 429}


def aws_region() -> str:
    if region := variable("AWS_REGION", "AWS_DEFAULT_REGION"):
        return region
    with needing_extra("bedrock"):
        from botocore.exceptions import BotoCoreError
        from botocore.session import Session
    try:
        return Session().get_config_variable("region") or DEFAULT_REGION
    except BotoCoreError as error:
        raise AuthRequired(f"Cannot read the AWS configuration: {error}.") from None


class BedrockMessages(Messages):
    """Speaks Messages with the model in the path, and the events in Amazon's binary frames."""

    models_path = None
    headers = staticmethod(Exchange.headers)

    @staticmethod
    def decoder(on_data: Callable[[bytes], None]) -> Decoder:
        with needing_extra("bedrock"):
            return Frames(on_data)

    def path(self) -> str:
        return f"/model/{quote(self.request.model, safe=':')}/invoke-with-response-stream"

    def fields(self) -> Json:
        fields = super().fields()
        del fields["model"], fields["stream"]
        return fields | {"anthropic_version": "bedrock-2023-05-31"}  # the one version that all models there take


class Frames:
    """Unpacks the event of Messages that each frame holds."""

    def __init__(self, on_data: Callable[[bytes], None]) -> None:
        from botocore.eventstream import EventStreamBuffer

        self.stray = bytearray()
        self._on_data = on_data
        self._buffer = EventStreamBuffer()
        self._size = 0

    def feed(self, chunk: bytes) -> None:
        from botocore.eventstream import ParserError

        self._size += len(chunk)
        if self._size > MAX_STREAM:
            raise LlmError(f"The server's reply is larger than the limit of {MAX_STREAM >> 20} MiB.")
        self._buffer.add_data(chunk)
        try:
            for frame in self._buffer:
                if frame.headers.get(":message-type") != "event":
                    status = STATUS_OF_EXCEPTION.get(frame.headers.get(":exception-type"))
                    raise Refusal(frame.payload.decode(errors="replace") or frame.headers, status)
                self._on_data(base64.b64decode(from_json(frame.payload)["bytes"]))
        except (ParserError, ValueError, LookupError, TypeError) as error:
            raise LlmError(f"The server sent a frame that cannot be read ({error}).", "transient") from None

    def end(self) -> None:
        """Half a frame holds nothing that can be used."""


class AwsSignIn(SignIn):
    """Signs each request with the credentials that the AWS command line would use."""

    extra = "bedrock"
    advice = "Run `aws configure` or `aws sso login`, or set AWS_BEARER_TOKEN_BEDROCK."

    def authorise(self, method: str, url: str, body: bytes) -> dict[str, str]:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        request = AWSRequest(method, url, data=body)
        SigV4Auth(self._credentials.get_frozen_credentials(), "bedrock", self._region).add_auth(request)
        return {name.lower(): value for name, value in request.headers.items()}

    @cached_property
    def _region(self) -> str:
        return aws_region()

    @cached_property
    def _credentials(self) -> Any:
        from botocore.exceptions import NoCredentialsError
        from botocore.session import Session

        if credentials := Session().get_credentials():
            return credentials
        raise NoCredentialsError

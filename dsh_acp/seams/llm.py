"""Language models."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, Protocol, runtime_checkable

from dsh_acp.errors import DshError
from dsh_acp.session.messages import Message, ToolCall
from dsh_acp.text.encoding import Json

Finish = Literal["stop", "length", "refusal"]


class Price(NamedTuple):
    """For a million tokens."""

    input: float
    output: float
    cached: float
    currency: str = "USD"


class ModelInfo(NamedTuple):
    name: str
    context_window: int = 128_000
    max_tokens: int | None = None  # the output limit that requests ask for; None leaves it to the server
    images: bool = True
    efforts: tuple[str, ...] = ()  # the levels of reasoning that can be picked, beside the server's default
    price: Price | None = None


class Request(NamedTuple):
    model: str  # without the provider's name
    system: str
    tools: Sequence[Json]  # each {name, description, parameters}; the same object for as long as it is unchanged
    messages: Sequence[Message]
    max_tokens: int | None = None
    effort: str | None = None
    stable_since: int = 0  # what came before a message of a lower seq has changed since that message was written


class Delta(NamedTuple):
    """A piece of a reply. `restart` voids the pieces so far, because the request is being sent again."""

    kind: Literal["text", "reasoning", "restart"]
    text: str = ""


class Usage(NamedTuple):
    input: int  # all of the prompt, cached or not
    output: int
    cached: int = 0


class Reply(NamedTuple):
    text: str = ""
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    finish: Finish = "stop"
    usage: Usage | None = None
    native: Json | None = None  # logged, and handed back as `Message.native`


class LlmError(DshError):
    """A request failed. `kind` says what may help, and `status` is the HTTP status, if there is one.

    - `transient`: sending it again, after `retry_after` seconds if the server said so.
    - `overflow`: a shorter history.
    - `images`: a history without images.
    - `rejected`: other content, since the server refuses something that the messages hold.
    - `fatal`: nothing that the agent can do.
    """

    def __init__(
        self,
        message: str,
        kind: Literal["transient", "overflow", "images", "rejected", "fatal"] = "fatal",
        retry_after: float | None = None,
        status: int | None = None,
    ) -> None:
        super().__init__(message)
        self.kind, self.retry_after, self.status = kind, retry_after, status


class Provider(Protocol):
    @property
    def name(self) -> str: ...

    def models(self) -> Sequence[str]:
        """The models that a picker offers. The first is the default."""

    def describe(self, model: str) -> ModelInfo:
        """What is known of a model. Any name is accepted."""

    def missing_key(self) -> str | None:
        """None if a request could be sent now; else one sentence on how to set the key."""

    async def complete(self, request: Request, on_delta: Callable[[Delta], None]) -> Reply:
        """Stream one whole reply, or raise `LlmError` or `AuthRequired`."""


@runtime_checkable
class KeyedProvider(Provider, Protocol):
    """A provider that `dsh login` and `dsh doctor` can work with."""

    @property
    def key_variable(self) -> str:
        """The name under which `dsh_acp.credentials` finds its key."""

    def server(self) -> str:
        """Where requests go, without any secret that the URL holds."""

    async def check(self, key: str | None = None) -> bool:
        """Try `key`, or else the one in use, on the server.

        Raises `DshError` if the server refuses or is out of reach. False if it answers, but has no way to try a key.
        """


def new_call_id() -> str:
    return f"call_{os.urandom(8).hex()}"

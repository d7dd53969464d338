"""Declares what the bridge needs of a chat service."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol


class Place(NamedTuple):
    """Names a chat, or a topic in one. Each has its own session."""

    chat: str
    topic: str = ""


class Upload(NamedTuple):
    """Names a file that came with a message."""

    key: str  # the service's
    name: str
    is_image: bool = False


class Incoming(NamedTuple):
    """Holds a message from a person."""

    id: str
    sender: str
    place: Place
    text: str  # without the mention of the bot
    addressed: bool  # it is a direct message, or mentions the bot
    uploads: Sequence[Upload] = ()


class Button(NamedTuple):
    """Offers an answer. A press brings its value back."""

    label: str
    value: str


class Card(NamedTuple):
    """Holds what one message of ours shows. The service sees to it that no part can mention anyone."""

    text: str  # Markdown
    footer: str = ""  # plain text
    buttons: Sequence[Button] = ()


class Listener(NamedTuple):
    """Hears a service. Both functions return at once, since a service waits only a moment for them."""

    on_message: Callable[[Incoming], None]
    on_press: Callable[[str, str], str]  # gets the person and the button's value, and returns a word for that person


class Service(Protocol):
    """Talks to one chat service. A failure is a `DshError`."""

    name: str
    max_text: int  # characters in a card
    max_file: int  # bytes
    update_interval: float  # seconds between updates of a card

    async def listen(self, listener: Listener) -> None:
        """Pass on what comes, until cancelled."""

    async def send(self, place: Place, card: Card) -> str:
        """Return the new message's id."""

    async def update(self, message: str, card: Card) -> None: ...

    async def download(self, message: str, upload: Upload) -> tuple[bytes, str]:
        """Return the content and its media type."""

    async def send_file(self, place: Place, name: str, data: bytes) -> None: ...

"""Keeps what no model could take out of the log, where it would stay for good."""

from __future__ import annotations

import anyio

from dsh_acp.agent.agent import Agent
from dsh_acp.agent.events import CANCELLED
from dsh_acp.agent.models import MODELS
from dsh_acp.errors import UsageError
from dsh_acp.session.content import Block
from dsh_acp.session.image_formats import SCALABLE_BYTES, SCALED_SIDE, SENDABLE_BYTES, decoded_size
from dsh_acp.session.messages import Image

MAX_TEXT = 8 * 2**20  # characters, unless the model's window may have room for more
CHARACTERS_PER_TOKEN = 8  # more than ordinary text has


async def fitted_prompt(agent: Agent, content: list[Block]) -> list[Block] | None:
    """Refuse a prompt that is too large, and scale its large images. Return None if the user cancels meanwhile."""
    length = sum(len(block.get("text", "")) for block in content if block["type"] != "image")
    if length > MAX_TEXT and length > agent.ctx[MODELS].resolve(agent.model)[1].context_window * CHARACTERS_PER_TOKEN:
        advice = "Nothing was sent or stored. Save the text to a file, and name that file."
        raise UsageError(f"A message of {length:,} characters is too large for {agent.model}. {advice}")
    largest = max((decoded_size(block["data"]) for block in content if block["type"] == "image"), default=0)
    if largest > SCALABLE_BYTES:
        advice = "Nothing was sent or stored. Attach a smaller copy."
        raise UsageError(f"An image is too large: one may have at most {SCALABLE_BYTES >> 20} MB. {advice}")
    if largest <= SENDABLE_BYTES:
        return content
    with anyio.CancelScope() as scaling:
        listener = agent.ctx.on(CANCELLED, lambda _: scaling.cancel())
        try:
            return await anyio.to_thread.run_sync(lambda: list(map(_scaled, content)), abandon_on_cancel=True)
        finally:
            await listener.dispose()
    return None


def _scaled(block: Block) -> Block:
    from dsh_acp.session.pictures import scaled

    if block["type"] != "image" or decoded_size(block["data"]) <= SENDABLE_BYTES:
        return block
    if smaller := scaled(Image(block["mimeType"], block["data"]), SCALED_SIDE):
        return smaller.block()
    raise UsageError("An image is too large to send as it is, and cannot be decoded. Nothing was sent or stored.")

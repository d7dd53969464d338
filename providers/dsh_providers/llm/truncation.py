"""Ollama cuts a prompt down to its window in silence. The only sign is a count of tokens that is far too low."""

from weakref import WeakSet

from dsh_acp.agent.agent import Agent
from dsh_acp.agent.events import STREAM, Generation
from dsh_acp.kernel import Context, Next
from dsh_acp.seams.llm import Provider, Reply
from dsh_acp.session.history import History

WINDOWS = range(2000, 66_000)  # the counts at which a small window can be the cause
MARGIN = 1.6  # over an estimate of four characters a token


def warn_of_truncation(ctx: Context, provider: Provider) -> None:
    warned = WeakSet[Agent]()

    async def watch(generation: Generation, send: Next[Generation, Reply]) -> Reply:
        agent = generation.agent
        reply = await send(generation)
        counted = reply.usage.input if reply.usage else 0
        if generation.provider is provider and counted in WINDOWS and agent not in warned:
            history = agent.session.fold(History)
            sent = history.header_tokens
            if history.estimate > counted * MARGIN:  # else the sum below, which takes longer, cannot be
                # Reasoning is left out, since many servers drop it.
                sent += sum(len(message.text) for message in generation.request.messages) // 4
            if sent > counted * MARGIN:
                warned.add(agent)
                agent.notify(
                    f"{provider.name} counted {counted:,} tokens of about {sent:,}, so it may be cutting the "
                    "conversation. Raise its window (for Ollama, OLLAMA_CONTEXT_LENGTH), and set contextWindow to it.",
                    "warning",
                )
        return reply

    ctx.on(STREAM, watch)

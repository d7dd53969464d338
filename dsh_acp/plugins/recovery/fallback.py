"""Hands the rest of a turn to another model when the one in use stays down."""

from __future__ import annotations

from dataclasses import field
from weakref import WeakKeyDictionary

from dsh_acp.agent.agent import Agent
from dsh_acp.agent.events import REQUEST_FAILED, STEP, RequestFailure, Step
from dsh_acp.agent.models import MODELS
from dsh_acp.errors import UsageError
from dsh_acp.kernel import Config, Context, Next, plugin
from dsh_acp.seams.llm import LlmError
from dsh_acp.session.events import StopReason
from dsh_acp.text.excerpts import first_line


class FallbackConfig(Config):
    """Lists the models that take over, as `provider/model`, in the order in which they are tried."""

    models: list[str] = field(default_factory=list)


class Fallback:
    """Changes the session's model, so that the window, the log and the pickers follow, and changes it back."""

    def __init__(self, spares: list[str]) -> None:
        self._spares = spares
        self._tried = WeakKeyDictionary[Agent, list[str]]()  # in this turn, from the user's own choice on

    async def take_over(self, failure: RequestFailure) -> bool | None:
        agent = failure.agent
        if not _is_down(failure.error):
            return None
        failed = agent.model
        tried = self._tried.get(agent, [failed])
        for spare in self._spares:
            if spare not in tried and _is_usable(agent, spare):
                self._tried[agent] = [*tried, spare]
                agent.configure(model=spare)
                cause = first_line(str(failure.error), 300)
                agent.notify(f"{failed} is not available, so {spare} takes over for this turn. {cause}", "warning")
                return True
        return None

    async def hand_back(self, step: Step, take_step: Next[Step, Step | StopReason]) -> Step | StopReason:
        following = None
        try:
            following = await take_step(step)
            return following
        finally:
            agent = step.agent
            tried = None if isinstance(following, Step) else self._tried.pop(agent, None)
            if tried and agent.model == tried[-1]:  # else the user has picked another one meanwhile
                agent.configure(model=tried[0])


def _is_down(error: LlmError) -> bool:
    """Retries have not helped, the server asks for too long a wait, or the account is empty."""
    return error.kind == "transient" or (error.kind == "fatal" and error.status in (402, 429, 503, 529))


def _is_usable(agent: Agent, spare: str) -> bool:
    try:
        agent.ctx[MODELS].require_key(spare)
    except UsageError as error:
        agent.notify(f"The fallback {spare} cannot be used. {error}", "warning")
        return False
    return True


@plugin(config=FallbackConfig)
def apply(ctx: Context, config: FallbackConfig) -> None:
    spares = [model.strip() for model in config.models]
    for spare in spares:
        provider, _, name = spare.partition("/")
        if not (provider and name):
            raise UsageError(f"models: write {spare!r} as provider/model.")
    if spares:
        fallback = Fallback(spares)
        ctx.on(REQUEST_FAILED, fallback.take_over)
        ctx.on(STEP, fallback.hand_back)

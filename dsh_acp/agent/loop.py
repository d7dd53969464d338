"""The steps of a turn. All that is not a model request or a call hangs on the events that are dispatched here."""

from __future__ import annotations

from functools import partial

import anyio

from dsh_acp.kernel import Config, Context, Positive, plugin
from dsh_acp.seams.llm import Delta, LlmError, Reply, Request
from dsh_acp.session.events import AssistantMessage, RequestHeader, StepEnded, StepStarted, StopReason
from dsh_acp.session.history import History
from dsh_acp.session.structure import close_step

from .agent import LOOP, Agent
from .events import (
    DELTA,
    PRE_STEP,
    REQUEST,
    REQUEST_FAILED,
    STEP,
    STREAM,
    TURN_STOPPING,
    Generation,
    Header,
    RequestFailure,
    Step,
)
from .inbox import Input
from .models import MODELS
from .pipeline import run_calls
from .prompt import PROMPT, system_prompt
from .tools import TOOLS

CUT_SHORT: dict[str, tuple[StopReason, str]] = {
    "length": ("max_tokens", "The reply hit the output limit"),
    "refusal": ("refusal", "The reply was filtered"),
}


class LoopConfig(Config):
    max_steps: Positive = 500


async def run_turn(config: LoopConfig, agent: Agent) -> StopReason:
    step = Step(agent, agent.inbox.claim(), results_pending=False)
    for _ in range(config.max_steps):
        following = await agent.ctx.waterfall(STEP, step, _take_step)
        if isinstance(following, str):
            return following
        step = following
    return "max_turn_requests"


async def _take_step(step: Step) -> Step | StopReason:
    agent = step.agent
    admitted = await agent.ctx.waterfall(PRE_STEP, step, _admit)
    if admitted is None:
        return "end_turn"
    agent.inbox.admit(step.inputs, admitted)
    agent.session.log(StepStarted())
    reply = await _ask_model(agent)
    if reply.finish in CUT_SHORT:
        stop_reason, why = CUT_SHORT[reply.finish]
        close_step(agent.session, why)
        return stop_reason
    await run_calls(agent, reply.calls)
    agent.session.log(StepEnded())

    await anyio.lowlevel.checkpoint_if_cancelled()  # a prompt sent after a cancel is not this turn's
    inputs = agent.inbox.claim()
    if inputs or reply.calls:
        return Step(agent, inputs, results_pending=bool(reply.calls))
    more = await agent.ctx.serial(TURN_STOPPING, agent)
    if more is None:
        return "end_turn"
    return Step(agent, [Input.of(more, "turn-stopping")], results_pending=False)


async def generate(generation: Generation) -> Reply:
    """Call a model through the `llm/stream` waterfall."""
    return await generation.agent.ctx.waterfall(STREAM, generation, _complete)


def derive_request(history: History) -> Request:
    """Build the next request, from the log and nothing else."""
    header = history.header
    return Request(
        model=header.model.partition("/")[2],
        system=header.system,
        tools=header.tools,
        messages=list(history.messages),
        max_tokens=header.max_tokens,
        effort=header.effort,
        stable_since=history.stable_since,
    )


async def _ask_model(agent: Agent) -> Reply:
    attempt = 1
    try:
        while True:
            await _log_header(agent)
            try:
                return await _stream(agent)
            except LlmError as error:
                if not await agent.ctx.serial(REQUEST_FAILED, RequestFailure(agent, error, attempt)):
                    raise
            _show(agent, Delta("restart"))
            attempt += 1
    finally:
        agent.draft.save()  # the user has seen it, although the request failed
        agent.draft.clear()


async def _log_header(agent: Agent) -> None:
    _, info = agent.ctx[MODELS].resolve(agent.model)
    effort = agent.settings.get("effort")
    proposed = Header(
        agent=agent,
        model=agent.model,
        system=system_prompt(agent.ctx[PROMPT]),
        tools=[tool.spec for tool in agent.ctx[TOOLS].all()],
        effort=effort if effort in info.efforts else None,
        max_tokens=info.max_tokens,
    )
    final = await agent.ctx.waterfall(REQUEST, proposed, _accept)
    header = RequestHeader(
        model=final.model, system=final.system, tools=final.tools, effort=final.effort, max_tokens=final.max_tokens
    )
    if vars(header) != vars(agent.session.fold(History).header):
        agent.session.log(header)


async def _stream(agent: Agent) -> Reply:
    history = agent.session.fold(History)
    model = history.header.model
    provider, _ = agent.ctx[MODELS].resolve(model)
    try:
        reply = await generate(Generation(agent, provider, derive_request(history), partial(_show, agent)))
    except anyio.get_cancelled_exc_class():
        draft = agent.draft
        if draft.text or draft.reasoning:
            _log_reply(
                agent, AssistantMessage(model=model, text=draft.text, reasoning=draft.reasoning, finish="cancelled")
            )
        raise
    message = AssistantMessage(
        model=model,
        text=reply.text,
        reasoning=reply.reasoning,
        calls=[call.wanted() for call in reply.calls],
        finish=reply.finish,
        usage=reply.usage.counts() if reply.usage else None,
        native=reply.native,
    )
    _log_reply(agent, message)
    return reply


def _show(agent: Agent, delta: Delta) -> None:
    agent.draft.add(delta)
    agent.ctx.emit(DELTA, delta)


def _log_reply(agent: Agent, message: AssistantMessage) -> None:
    agent.draft.clear()
    agent.session.log(message)


async def _admit(step: Step) -> list[Input] | None:
    return [*step.agent.inbox.notes(), *step.inputs]


async def _accept(header: Header) -> Header:
    return header


async def _complete(generation: Generation) -> Reply:
    request = generation.request._replace(cache_key=generation.agent.id)
    return await generation.provider.complete(request, generation.on_delta)


@plugin(config=LoopConfig)
def apply(ctx: Context, config: LoopConfig) -> None:
    ctx.provide(LOOP, lambda agent: run_turn(config, agent))

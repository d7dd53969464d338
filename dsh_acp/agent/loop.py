"""The steps of a turn. All that is not a model request or a call hangs on the events that are dispatched here."""

from __future__ import annotations

import itertools

import anyio

from dsh_acp.kernel import Config, Context, Positive, plugin
from dsh_acp.seams.llm import Delta, LlmError, Reply, Request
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

CUT_SHORT = {
    "length": ("max_tokens", "The reply hit the output limit"),
    "refusal": ("refusal", "The reply was filtered"),
}


class LoopConfig(Config):
    max_steps: Positive = 500


async def run_turn(config: LoopConfig, agent: Agent) -> str:
    step = Step(agent, agent.inbox.claim(), owed=False)
    for _ in range(config.max_steps):
        following = await agent.ctx.waterfall(STEP, step, _take_step)
        if isinstance(following, str):
            return following
        step = following
    agent.inbox.notes += step.inputs
    return "max_turn_requests"


async def _take_step(step: Step) -> Step | str:
    agent, session = step.agent, step.agent.session
    if (admitted := await agent.ctx.waterfall(PRE_STEP, step, _admit)) is None:
        return "end_turn"
    for each in admitted:
        session.append("user/message", source=each.source, topic=each.topic, content=each.content)
    session.append("step/start")
    reply = await _ask_model(agent)
    if reply.finish in CUT_SHORT:
        stop_reason, why = CUT_SHORT[reply.finish]
        close_step(session, why)
        return stop_reason
    await run_calls(agent, reply.calls)
    session.append("step/end")

    await anyio.lowlevel.checkpoint_if_cancelled()  # a prompt sent after a cancel is not this turn's
    inputs = agent.inbox.claim()
    if inputs or reply.calls:
        return Step(agent, inputs, owed=bool(reply.calls))
    more = await agent.ctx.serial(TURN_STOPPING, agent)
    return "end_turn" if more is None else Step(agent, [Input.of(more, "turn-stopping")], owed=False)


async def generate(generation: Generation) -> Reply:
    """Call a model through the `llm/stream` waterfall."""
    return await generation.agent.ctx.waterfall(STREAM, generation, _complete)


def derive_request(history: History) -> Request:
    """The next request, from the log and nothing else."""
    header = history.header
    model, limit, effort = header["model"].partition("/")[2], header.get("maxTokens"), header.get("effort")
    return Request(
        model, header["system"], header["tools"], list(history.messages), limit, effort, history.stable_since
    )


async def _ask_model(agent: Agent) -> Reply:
    for attempt in itertools.count(1):
        await _log_header(agent)
        try:
            return await _stream(agent)
        except LlmError as error:
            if not await agent.ctx.serial(REQUEST_FAILED, RequestFailure(agent, error, attempt)):
                raise
    raise AssertionError


async def _log_header(agent: Agent) -> None:
    _, info = agent.ctx[MODELS].resolve(agent.model)
    effort = agent.settings.get("effort")
    tools = [tool.spec for tool in agent.ctx[TOOLS].all()]
    system = system_prompt(agent.ctx[PROMPT])
    proposed = Header(agent, agent.model, system, tools, effort if effort in info.efforts else None, info.max_tokens)
    _, model, system, tools, effort, limit = await agent.ctx.waterfall(REQUEST, proposed, _accept)
    data = {"model": model, "system": system, "tools": tools, "effort": effort, "maxTokens": limit}
    logged = agent.session.fold(History).header
    if any(value != logged.get(key) for key, value in data.items()):
        agent.session.append("request/header", **data)


async def _stream(agent: Agent) -> Reply:
    history = agent.session.fold(History)
    model, pieces = history.header["model"], list[Delta]()

    def on_delta(delta: Delta) -> None:
        if delta.kind == "restart":
            pieces.clear()
        pieces.append(delta)
        agent.ctx.emit(DELTA, delta)

    provider, _ = agent.ctx[MODELS].resolve(model)
    try:
        reply = await generate(Generation(agent, provider, derive_request(history), on_delta))
    except anyio.get_cancelled_exc_class():
        text, reasoning = ("".join(each.text for each in pieces if each.kind == kind) for kind in ("text", "reasoning"))
        if text or reasoning:
            agent.session.append("assistant/message", model=model, text=text, reasoning=reasoning, finish="cancelled")
        raise
    agent.session.append(
        "assistant/message",
        model=model,
        text=reply.text or None,
        reasoning=reply.reasoning or None,
        calls=[{key: value for key, value in call._asdict().items() if value is not None} for call in reply.calls]
        or None,
        finish=reply.finish,
        usage=reply.usage and reply.usage._asdict(),
        native=reply.native,
    )
    return reply


async def _admit(step: Step) -> list[Input] | None:
    return [*step.agent.inbox.take_notes(), *step.inputs]


async def _accept(header: Header) -> Header:
    return header


async def _complete(generation: Generation) -> Reply:
    return await generation.provider.complete(generation.request, generation.on_delta)


@plugin(config=LoopConfig)
def apply(ctx: Context, config: LoopConfig) -> None:
    ctx.provide(LOOP, lambda agent: run_turn(config, agent))

"""A plugin that checks, as agents run, that their logs are well formed and are all that the model sees."""

from __future__ import annotations

import json

from dsh_acp.agent import order
from dsh_acp.agent.agent import Agent
from dsh_acp.agent.events import APPENDED, STREAM, Generation
from dsh_acp.agent.loop import derive_request
from dsh_acp.kernel import Context, Next, Plugin, plugin
from dsh_acp.seams.llm import Reply, Request
from dsh_acp.session.history import History
from dsh_acp.session.log import Event, Session
from dsh_acp.session.structure import Structure
from dsh_acp.text.encoding import to_json


def checker(problems: list[str]) -> Plugin:
    def check_structure(appended: tuple[Agent, Event]) -> None:
        problems.extend(each for each in appended[0].session.fold(Structure).problems if each not in problems)

    async def check_request(generation: Generation, next: Next[Generation, Reply]) -> Reply:
        if generation.purpose == "step":
            session = generation.agent.session
            reread = Session(session.header, (Event(*each) for each in json.loads(to_json(session.events))))
            if _content(derive_request(reread.fold(History))) != _content(generation.request):
                problems.append(f"the request at event {len(session.events)} is not what the log derives")
        return await next(generation)

    @plugin()
    def apply(ctx: Context) -> None:
        ctx.on(APPENDED, check_structure)
        ctx.on(STREAM, check_request, order=order.Any.LAST)

    return apply


def _content(request: Request) -> bytes:
    messages = [(m.role, m.text, m.images, m.reasoning, m.calls, m.native, m.answers) for m in request.messages]
    return to_json([request._replace(messages=()), messages])

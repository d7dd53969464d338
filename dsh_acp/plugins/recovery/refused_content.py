"""Leaves out of the history what the server will never accept, so that one message cannot end a conversation."""

from __future__ import annotations

from dsh_acp.agent.agent import Agent
from dsh_acp.agent.events import REQUEST_FAILED, STREAM, Generation, RequestFailure
from dsh_acp.errors import DshError
from dsh_acp.kernel import Context, Next, plugin
from dsh_acp.seams.llm import LlmError, Reply
from dsh_acp.session.history import History, edit_history
from dsh_acp.session.log import Event
from dsh_acp.session.messages import Message

LEFT_OUT = "[This was left out, because the model's server refuses it.]"
NO_IMAGE = "\n[An image was left out, because this model takes none.]"
BAD_REQUEST = (400, 422)


class LastFailure:
    """The error that ended the last turn that had one, and where."""

    def __init__(self) -> None:
        self.error, self.seq = "", 0

    def apply(self, event: Event) -> None:
        if event.type == "turn/end" and "error" in event.data:
            self.error, self.seq = event.data["error"], event.seq


@plugin()
def apply(ctx: Context) -> None:
    on_trial: dict[Agent, list[Message]] = {}

    async def mend(failure: RequestFailure) -> bool | None:
        agent, error, attempt = failure
        history, last = agent.session.fold(History), agent.session.fold(LastFailure)
        unseen = [message for message in history.unseen if not message.topic and message.text != LEFT_OUT]
        if error.kind == "images" and (pictured := [message for message in history.messages if message.images]):
            edit_history(agent.session, {message.seq: message.text + NO_IMAGE for message in pictured})
            agent.notify(f"{agent.model} takes no images, so they are left out. Pick a model with vision.", "warning")
            return True
        if error.kind == "rejected" and unseen:
            edit_history(agent.session, {message.seq: LEFT_OUT for message in unseen})
            raise DshError(f"{error}\nThe newest input is left out from now on, so the conversation can go on.")
        # The same refusal twice, for no reason that we know: see whether the input of the failed turn is to blame.
        suspects = [message for message in unseen if message.seq < last.seq]
        if attempt == 1 and error.status in BAD_REQUEST and str(error) == last.error and suspects:
            on_trial[agent] = suspects
            edit_history(agent.session, {message.seq: LEFT_OUT for message in suspects})
            return True
        return None

    async def judge(generation: Generation, next: Next[Generation, Reply]) -> Reply:
        agent = generation.agent
        if generation.purpose != "step" or not (suspects := on_trial.pop(agent, None)):
            return await next(generation)
        try:
            reply = await next(generation)
        except LlmError:
            edit_history(agent.session, {message.seq: message.text for message in suspects})
            raise
        agent.notify("The server refuses the input of the turn that failed, so that is left out.", "warning")
        return reply

    ctx.on(REQUEST_FAILED, mend)
    ctx.on(STREAM, judge, order=-150)

"""Leaves out of the history what the server will never accept, so that one message cannot end a conversation."""

from __future__ import annotations

from dsh_acp.agent import order
from dsh_acp.agent.events import REQUEST_FAILED, STREAM, Generation, RequestFailure
from dsh_acp.errors import DshError
from dsh_acp.kernel import Context, Next, plugin
from dsh_acp.seams.llm import Reply
from dsh_acp.session.events import TurnEnded
from dsh_acp.session.history import History, edit_history
from dsh_acp.session.log import Event

LEFT_OUT = "[This was left out, because the model's server refuses it.]"
NO_IMAGE = "\n[An image was left out, because this model takes none.]"
BAD_REQUEST = (400, 422)


class LastFailure:
    """Remembers the last error that ended a turn, and where."""

    def __init__(self) -> None:
        self.error = ""
        self.seq = 0

    def apply(self, event: Event) -> None:
        if isinstance(ended := event.payload, TurnEnded) and ended.error:
            self.error = ended.error
            self.seq = event.seq


async def leave_out(failure: RequestFailure) -> bool | None:
    agent, error, attempt = failure
    history = agent.session.fold(History)
    unseen = [message for message in history.unseen if not message.topic and message.text != LEFT_OUT]
    if error.kind == "images" and (pictured := [message for message in history.messages if message.images]):
        edit_history(agent.session, {message.seq: message.text + NO_IMAGE for message in pictured})
        model = history.header.model
        agent.notify(f"{model} takes no images, so they are left out. Pick a model with vision.", "warning")
        return True
    if error.kind == "rejected" and unseen:
        edit_history(agent.session, {message.seq: LEFT_OUT for message in unseen})
        raise DshError(f"{error}\nThe newest input is left out from now on, so the conversation can go on.")
    # The same refusal twice, for no reason that we know: see whether the input of the failed turn is to blame.
    last = agent.session.fold(LastFailure)
    suspects = [message for message in unseen if message.seq < last.seq]
    if attempt == 1 and error.status in BAD_REQUEST and str(error) == last.error and suspects:
        edit_history(agent.session, {message.seq: LEFT_OUT for message in suspects}, trial=True)
        return True
    return None


async def report_trial(generation: Generation, next: Next[Generation, Reply]) -> Reply:
    reply = await next(generation)
    agent = generation.agent
    if generation.purpose == "step" and agent.session.fold(History).on_trial:
        agent.notify("The server refuses the input of the turn that failed, so that is left out.", "warning")
    return reply


@plugin()
def apply(ctx: Context) -> None:
    ctx.on(REQUEST_FAILED, leave_out)
    ctx.on(STREAM, report_trial, order=order.Stream.TRIAL)

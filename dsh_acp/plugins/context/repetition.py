"""Reminds a model that makes the same calls again and again, and gets the same results."""

from __future__ import annotations

from dsh_acp.agent.events import PRE_STEP, Step
from dsh_acp.agent.inbox import Input
from dsh_acp.kernel import Config, Context, Next, Positive, plugin
from dsh_acp.session.events import AssistantMessage, CallFinished, StepEnded, TurnStarted
from dsh_acp.session.log import Event, TypedFold
from dsh_acp.text.encoding import json_or_text

REMINDER = (
    "You have repeated the same call {} times in a row, with the same result. Doing it again will not help: "
    "try another way, or tell the user what blocks you."
)


class RepetitionConfig(Config):
    after: Positive = 3


class Repeats(TypedFold, reads=[AssistantMessage, CallFinished, StepEnded, TurnStarted]):
    """Counts the steps in a row, up to the last, that had the same calls and results."""

    def __init__(self) -> None:
        self.count = 0
        self._last: object = None
        self._calls: list[object] = []
        self._results: set[str] = set()

    def apply(self, event: Event) -> None:
        match event.payload:
            case AssistantMessage(calls=calls):
                self._calls = [(call["name"], json_or_text(call["arguments"])) for call in calls]
                self._results = set()
            case CallFinished(text=text):
                self._results.add(text)
            case StepEnded():
                step = (self._calls, self._results)
                self.count = self.count + 1 if step == self._last else 1
                self._last = step
            case TurnStarted():
                self._last = None


@plugin(config=RepetitionConfig)
def apply(ctx: Context, config: RepetitionConfig) -> None:
    async def remind(step: Step, next: Next[Step, list[Input] | None]) -> list[Input] | None:
        count = step.agent.session.fold(Repeats).count if step.results_pending else 0
        if count > 1 and count % config.after == 0:
            step = step._replace(inputs=[*step.inputs, Input.of(REMINDER.format(count), "reminder")])
        return await next(step)

    ctx.on(PRE_STEP, remind)

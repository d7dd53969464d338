"""The nesting of turns, steps and calls: its rules, and how to close what was left open."""

from __future__ import annotations

from dsh_acp.errors import StoreError
from dsh_acp.text.encoding import Json

from .history import History
from .log import Event, Session

NOT_STARTED = "TOOL_NOT_STARTED: {}, so this call did not run. Make it again if it is still wanted."
OUTCOME_UNKNOWN = (
    "TOOL_OUTCOME_UNKNOWN: {} while this call ran. It may have had some or all of its effects: "
    "check before you repeat it."
)

# For each type of event: the depth at which it may come, and the depth after it.
IDLE, TURN, STEP = "outside a turn", "between steps", "inside a step"
NESTING = {
    "turn/start": (IDLE, TURN),
    "user/message": (TURN, TURN),
    "step/start": (TURN, STEP),
    "request/header": (STEP, STEP),
    "assistant/message": (STEP, STEP),
    "tool/call": (STEP, STEP),
    "tool/start": (STEP, STEP),
    "tool/result": (STEP, STEP),
    "step/end": (STEP, TURN),
    "turn/end": (TURN, IDLE),
}


class Structure:
    """Checks the invariants of a log, and knows what is open at its end."""

    def __init__(self) -> None:
        self.problems: list[str] = []
        self.depth = IDLE
        self.owed: dict[str, Json] = {}  # calls without a result
        self.announced: set[str] = set()
        self.started: set[str] = set()
        self._next = 0

    def apply(self, event: Event) -> None:
        if event.seq != self._next:
            self._report(event, f"expected seq {self._next}")
        self._next = event.seq + 1
        if event.type not in NESTING:
            return
        allowed, following = NESTING[event.type]
        if self.depth != allowed:
            self._report(event, f"it comes {self.depth}")
        self.depth = following
        self._track_calls(event)

    def _track_calls(self, event: Event) -> None:
        call = event.data.get("id", "")
        match event.type:
            case "assistant/message":
                self.owed |= {each["id"]: each for each in event.data.get("calls", ())}
            case "tool/call":
                if call in self.announced or (call not in self.owed and event.data.get("parent") not in self.owed):
                    self._report(event, f"call {call} was not asked for, or was announced before")
                self.owed[call] = event.data
                self.announced.add(call)
            case "tool/start" | "tool/result" if call not in self.owed or call not in self.announced:
                self._report(event, f"call {call} is not open")
            case "tool/start":
                self.started.add(call)
            case "tool/result":
                del self.owed[call]
            case "step/end":
                if self.owed:
                    self._report(event, f"calls {', '.join(self.owed)} have no result")
                self.owed, self.announced, self.started = {}, set(), set()

    def _report(self, event: Event, problem: str) -> None:
        self.problems.append(f"event {event.seq} ({event.type}): {problem}")


def check(session: Session) -> None:
    """Raise `StoreError` unless a stored log keeps the invariants, and a request can be derived from it."""
    try:
        problems = session.fold(Structure).problems
        if not problems:
            session.fold(History)
    except (KeyError, TypeError, AttributeError) as error:
        problems = [f"an event is malformed ({error!r})"]
    if problems:
        raise StoreError(f"The log of session {session.id} is damaged, and was left as it is: {problems[0]}.")


def close_step(session: Session, why: str) -> None:
    """Answer each open call, saying `why` it has no result of its own, and end the open step."""
    if session.fold(Structure).depth == STEP:
        close_calls(session, why, parent=None)
        session.append("step/end")


def close_calls(session: Session, why: str, parent: str | None) -> None:
    """Answer the open calls that `parent` made, or with None those of the model."""
    state = session.fold(Structure)
    for call_id, call in [item for item in state.owed.items() if item[1].get("parent") == parent]:
        close_calls(session, why, call_id)
        text = (OUTCOME_UNKNOWN if call_id in state.started else NOT_STARTED).format(why)
        if call_id not in state.announced:
            session.append("tool/call", id=call_id, name=call["name"], title=call["name"], kind="other")
        session.append("tool/result", id=call_id, text=text, error=True)


def repair(session: Session) -> None:
    """Close a turn that was open when its process ended. Nothing is removed, and nothing runs again."""
    close_step(session, "The agent stopped")
    if session.fold(Structure).depth == TURN:
        session.append("turn/end", stopReason="interrupted")

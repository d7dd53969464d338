"""Says in the user's words how a call ended. Its result is worded for the model."""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

from dsh_acp.text.excerpts import first_line

from .view import CallItem

State = Literal["waiting", "running", "done", "failed", "declined", "stopped"]
BY_CODE: dict[str, tuple[State, str]] = {
    "PERMISSION_REJECTED": ("declined", "You rejected this."),
    "TOOL_NOT_STARTED": ("stopped", "It was stopped before it ran."),
    "TOOL_OUTCOME_UNKNOWN": ("stopped", "It was stopped while it ran."),
    "TOOL_INTERRUPTED": ("stopped", "It was stopped just after its change was saved."),
    "FS_STALE_VERSION": ("declined", "The file was changed meanwhile, so nothing was written. That change is kept."),
    "FS_NOT_OBSERVED": ("declined", "The model has to read the file first, so nothing was written."),
}
BY_DECISION = {
    "refused": "The mode or a rule does not allow this.",
    "unattended": "It needs approval, and nobody could be asked.",
}


class Verdict(NamedTuple):
    """Gives a call's state, and a sentence on it where the state alone says too little."""

    state: State
    text: str = ""


def verdict_of(call: CallItem) -> Verdict:
    if not call.finished:
        return Verdict("running" if call.status == "in_progress" else "waiting")
    if call.status == "completed":
        return Verdict("failed") if call.exit else Verdict("done")
    if call.decision in BY_DECISION:
        return Verdict("declined", BY_DECISION[call.decision])
    coded = re.match(r"([A-Z_]+): ", call.result)
    if coded and coded[1] in BY_CODE:
        return Verdict(*BY_CODE[coded[1]])
    return Verdict("failed", first_line(call.result[coded.end() if coded else 0 :], 300))

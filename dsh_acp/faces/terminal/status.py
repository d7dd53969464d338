"""Draws the status line."""

from __future__ import annotations

import time

from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.utils import get_cwidth

from dsh_acp.host.view import Snapshot
from dsh_acp.text.excerpts import harmless

SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
TICK = 0.12  # seconds


def status_line(state: Snapshot, working_since: float | None, width: int) -> StyleAndTextTuples:
    """Give the model, mode, window and cost. In a narrow window the provider goes first, and then the end."""
    meter = state.meter
    model = harmless(state.options.find("model").value)
    facts = [state.options.find("mode").value, f"{meter.used / meter.size:.0%} of the window"]
    if meter.cost:
        sign = "$" if meter.currency == "USD" else f"{meter.currency} "
        facts.append(f"{sign}{meter.cost:.2f}" if meter.cost >= 0.01 else f"{sign}{meter.cost:.4f}")
    elif meter.cost is None and meter.used:
        facts.append("cost unknown")
    mark = " "
    if working_since is None:
        facts.append("/help")
    else:
        seconds = time.monotonic() - working_since
        mark = SPINNER[int(seconds / TICK) % len(SPINNER)]
        facts.append(f"{seconds:.0f} s, Esc stops")
    if get_cwidth(" · ".join([model, *facts])) > width - 3:
        model = model.partition("/")[2]
    while facts and get_cwidth(" · ".join([model, *facts])) > width - 3:
        facts.pop()
    return [("class:mark", f"{mark} "), ("class:dim", " · ".join([model, *facts]))]

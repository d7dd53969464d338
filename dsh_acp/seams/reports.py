"""Lets one plugin send a message to a place that another serves."""

from __future__ import annotations

from typing import NamedTuple

from dsh_acp.kernel import Serial


class Report(NamedTuple):
    """Holds a message for people."""

    to: str  # a service and a place in it, as `lark:CHAT`
    text: str  # Markdown


REPORT = Serial[Report, bool]("report", "A report is to be sent. Whoever serves its place sends it, and returns true.")

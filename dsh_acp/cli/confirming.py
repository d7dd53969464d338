"""Asks whether to go ahead with what a command has shown."""

from __future__ import annotations

import argparse
import signal
import sys

from dsh_acp.errors import DshError


def add_yes(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask")


def confirm(question: str) -> None:
    """Return only on a yes. An empty answer, or none, is a no."""
    # The event loop would only see a Ctrl-C once the question is answered.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        print(f"\n{question} [y/N] ", end="", flush=True)
        answer = sys.stdin.readline()
    except KeyboardInterrupt:
        answer = ""
    finally:
        signal.signal(signal.SIGINT, handler)
    if not (answer and sys.stdin.isatty()):
        print(flush=True)
    if answer.strip().lower() not in ("y", "yes"):
        raise DshError("Nothing was changed. To agree without being asked, add --yes.")

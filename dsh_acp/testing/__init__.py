"""Test a plugin in a whole agent with a scripted model. The pytest fixture `dsh` is a `Harness`."""

from .harness import Conversation, Harness, Turn
from .script import call, say, together

__all__ = ["Conversation", "Harness", "Turn", "call", "say", "together"]

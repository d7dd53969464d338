"""Test a plugin in a whole agent with a scripted model. The pytest fixture `dsh` is a `Harness`."""

from dsh_acp.replay.script import call, say, together

from .harness import Conversation, Harness, Turn

__all__ = ["Conversation", "Harness", "Turn", "call", "say", "together"]

"""Holds the behaviour that hangs on the agent's events. A user's plugin can do all that these do."""

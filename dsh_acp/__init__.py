"""A coding agent that lives in your editor."""

"""Plugins that hang rules on the agent's events."""

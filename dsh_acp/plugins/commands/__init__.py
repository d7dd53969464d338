"""These plugins add slash commands."""

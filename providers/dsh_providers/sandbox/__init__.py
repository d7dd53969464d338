"""Confinement of commands."""

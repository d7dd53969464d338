"""The `glob` and `grep` tools."""

from .tools import apply

__all__ = ["apply"]

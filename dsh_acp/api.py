"""The names that plugins may rely on. Import them from `dsh_acp`."""

from .agent.tool import TOOLS, tool
from .kernel import Context, plugin

__all__ = ["TOOLS", "Context", "plugin", "tool"]

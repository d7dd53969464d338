"""The names that programs and plugins may rely on. Import them from `dsh_acp`."""

from .agent.agent import LOOP, Agent
from .agent.commands import COMMANDS, Command
from .agent.events import (
    APPENDED,
    EXECUTE,
    OPENED,
    POST_EXECUTE,
    PRE_EXECUTE,
    PRE_STEP,
    REQUEST,
    STREAM,
    TURN_STOPPING,
    Generation,
    Header,
    Step,
)
from .agent.inbox import Input
from .agent.models import MODELS
from .agent.prompt import BRIEFINGS, PROMPT, Briefing, Section
from .agent.tool import TOOLS, Call, Intent, Result, tool
from .errors import AuthRequired, DshError, ServerExited, ToolError, TurnFailed, UsageError
from .kernel import Bail, Config, Context, Emit, Key, Next, Parallel, Serial, Waterfall, plugin
from .sdk.asynchronous import AsyncDeepSeekHarness
from .sdk.options import RunResult
from .sdk.synchronous import DeepSeekHarness
from .seams.llm import Delta, LlmError, ModelInfo, Reply, Request, Usage, new_call_id
from .session.log import Event
from .session.messages import Message, ToolCall

__all__ = [
    "APPENDED",
    "BRIEFINGS",
    "COMMANDS",
    "EXECUTE",
    "LOOP",
    "MODELS",
    "OPENED",
    "POST_EXECUTE",
    "PRE_EXECUTE",
    "PRE_STEP",
    "PROMPT",
    "REQUEST",
    "STREAM",
    "TOOLS",
    "TURN_STOPPING",
    "Agent",
    "AsyncDeepSeekHarness",
    "AuthRequired",
    "Bail",
    "Briefing",
    "Call",
    "Command",
    "Config",
    "Context",
    "DeepSeekHarness",
    "Delta",
    "DshError",
    "Emit",
    "Event",
    "Generation",
    "Header",
    "Input",
    "Intent",
    "Key",
    "LlmError",
    "Message",
    "ModelInfo",
    "Next",
    "Parallel",
    "Reply",
    "Request",
    "Result",
    "RunResult",
    "Section",
    "Serial",
    "ServerExited",
    "Step",
    "ToolCall",
    "ToolError",
    "TurnFailed",
    "Usage",
    "UsageError",
    "Waterfall",
    "new_call_id",
    "plugin",
    "tool",
]  # fmt: skip

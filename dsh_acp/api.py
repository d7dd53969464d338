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
from .agent.tools import TOOLS, Call, Intent, Result, tool
from .errors import AuthRequired, DshError, ServerExited, SessionNotFound, StoreError, ToolError, TurnFailed, UsageError
from .home import HOME
from .kernel import Bail, Config, Context, Emit, Key, Next, Parallel, Serial, Waterfall, plugin
from .sdk.asynchronous import AsyncDeepSeekHarness
from .sdk.options import RunResult
from .sdk.synchronous import DeepSeekHarness
from .seams.fs import FS, Fs, Stat
from .seams.llm import Delta, LlmError, ModelInfo, Provider, Reply, Request, Usage, new_call_id
from .seams.sandbox import SANDBOX, Confined, Confinement, Sandbox
from .seams.store import STORE, Store, Summary, Writer
from .seams.subprocess import SUBPROCESS, Process, Subprocess
from .session.log import Event, Session
from .session.messages import Message, ToolCall

__all__ = [
    "APPENDED", "BRIEFINGS", "COMMANDS", "EXECUTE", "FS", "HOME", "LOOP", "MODELS", "OPENED", "POST_EXECUTE",
    "PRE_EXECUTE", "PRE_STEP", "PROMPT", "REQUEST", "SANDBOX", "STORE", "STREAM", "SUBPROCESS", "TOOLS",
    "TURN_STOPPING", "Agent", "AsyncDeepSeekHarness", "AuthRequired", "Bail", "Briefing", "Call", "Command", "Config",
    "Confined", "Confinement", "Context", "DeepSeekHarness", "Delta", "DshError", "Emit", "Event", "Fs", "Generation",
    "Header", "Input", "Intent", "Key", "LlmError", "Message", "ModelInfo", "Next", "Parallel", "Process", "Provider",
    "Reply", "Request", "Result", "RunResult", "Sandbox", "Section", "Serial", "ServerExited", "Session",
    "SessionNotFound", "Stat", "Step", "Store", "StoreError", "Subprocess", "Summary", "ToolCall", "ToolError",
    "TurnFailed", "Usage", "UsageError", "Waterfall", "Writer", "new_call_id", "plugin", "tool",
]  # fmt: skip

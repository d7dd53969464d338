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
    Notice,
    Step,
)
from .agent.inbox import Input
from .agent.models import MODELS
from .agent.prompt import BRIEFINGS, PROMPT, Briefing, Section
from .agent.tools import TOOLS, Call, Intent, Result, tool
from .errors import (
    AuthRequired,
    DshError,
    ServerExited,
    SessionClosed,
    SessionNotFound,
    StoreError,
    ToolError,
    TurnFailed,
    UsageError,
)
from .home import HOME
from .host.attachment import Attachment, Client, TurnResult
from .host.sessions import HOST
from .host.setup import Setup
from .host.view import (
    AnswerItem,
    CallItem,
    Chunk,
    Commands,
    EndItem,
    Heading,
    Meter,
    Options,
    PlanItem,
    PromptItem,
    Removed,
    ReplyItem,
    Running,
    Snapshot,
    SubagentItem,
    SummaryItem,
    Thread,
    Update,
)
from .kernel import Bail, Config, Context, Emit, Key, Next, Parallel, Serial, Waterfall, plugin
from .sdk.asynchronous import AsyncDeepSeekHarness
from .sdk.options import RunResult
from .sdk.synchronous import DeepSeekHarness
from .seams.approval import Answer, Approval, Diff, Question, User
from .seams.documents import Buffers
from .seams.face import FACES, LAUNCH, Face
from .seams.fs import FS, Fs, Stat
from .seams.llm import Delta, LlmError, ModelInfo, Provider, Reply, Request, Usage, new_call_id
from .seams.sandbox import SANDBOX, Confined, Confinement, Sandbox
from .seams.store import STORE, Store, Summary, Writer
from .seams.subprocess import SUBPROCESS, Process, Subprocess
from .session.log import Event, Session
from .session.messages import Message, ToolCall

__all__ = [
    "APPENDED", "BRIEFINGS", "COMMANDS", "EXECUTE", "FACES", "FS", "HOME", "HOST", "LAUNCH", "LOOP", "MODELS", "OPENED",
    "POST_EXECUTE", "PRE_EXECUTE", "PRE_STEP", "PROMPT", "REQUEST", "SANDBOX", "STORE", "STREAM", "SUBPROCESS", "TOOLS",
    "TURN_STOPPING", "Agent", "Answer", "AnswerItem", "Approval", "AsyncDeepSeekHarness", "Attachment", "AuthRequired",
    "Bail", "Briefing", "Buffers", "Call", "CallItem", "Chunk", "Client", "Command", "Commands", "Config", "Confined",
    "Confinement", "Context", "DeepSeekHarness", "Delta", "Diff", "DshError", "Emit", "EndItem", "Event", "Face", "Fs",
    "Generation", "Header", "Heading", "Input", "Intent", "Key", "LlmError", "Message", "Meter", "ModelInfo", "Next",
    "Notice", "Options", "Parallel", "PlanItem", "Process", "PromptItem", "Provider", "Question", "Removed", "Reply",
    "ReplyItem", "Request", "Result", "RunResult", "Running", "Sandbox", "Section", "Serial", "ServerExited", "Session",
    "SessionClosed", "SessionNotFound", "Setup", "Snapshot", "Stat", "Step", "Store", "StoreError", "SubagentItem",
    "Subprocess", "Summary", "SummaryItem", "Thread", "ToolCall", "ToolError", "TurnFailed", "TurnResult", "Update",
    "Usage", "UsageError", "User", "Waterfall", "Writer", "new_call_id", "plugin", "tool",
]  # fmt: skip

"""Keeps a turn from ending as a success on a reply that is empty, or whose tool call came as text.

Such a call is never run, since the model may only have quoted it.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from dsh_acp.agent import order
from dsh_acp.agent.agent import Agent
from dsh_acp.agent.events import TURN_STOPPING
from dsh_acp.errors import DshError
from dsh_acp.kernel import Config, Context, Positive, plugin
from dsh_acp.session.events import AssistantMessage, TurnStarted
from dsh_acp.session.history import History
from dsh_acp.session.log import Event, TypedFold

_BAR = "[|\N{FULLWIDTH VERTICAL LINE}]"
# Each needs more than its opening tag, which prose may well name.
CALL_MARKUP = {
    "Hermes, Qwen": r"<(tool_call|tools|function_call|TOOLCALL)>\s*[\[{]",
    "Qwen Coder, Llama, Seed": r"<function=[\w.-]+>\s*(<parameter|\{|</function>)",
    "GLM": r"<tool_call>\s*[\w.-]+\s*(<arg_key>|</tool_call>|[({])",
    "Claude, MiniMax, DeepSeek V4": r"<[^<>\n]{0,20}(invoke|function_call) name=\"[^\"\n]{1,80}\">\s*<",
    "DeepSeek V3": rf"<{_BAR}tool.calls?.begin{_BAR}>\s*(<|function|[\w.-]+<)",
    "Kimi": r"<\|tool_call_begin\|>\s*[\w.-]+:\d",
    "Mistral": r"\[TOOL_CALLS\]\s*(\[\s*\{|[\w.-]+(\[ARGS\]|\[CALL_ID\]|\{))",
    "Llama, Granite, LFM": r"<\|(python_tag|python_start|tool_call|tool_call_start)\|>\s*([\[{]|[\w.]+\()",
    "gpt-oss": r"to=functions\.[\w-]+[^\n]{0,60}(<\|message\|>|\{)",
    "Gemma": r"(<start_function_call>|<\|tool_call>)\s*call:",
}
_CODE = r"(?ms)^[ \t]*(`{3,}|~{3,}).*?(^[ \t]*\1|\Z)|`[^`\n]+`|^>[^\n]*"
# Small models write a call as the whole of their reply, in JSON or as Python, with a fence or without.
_BARE_CALL = (
    r"\s*(?:```\w*\s*)?(?:\[\s*)?(?:"
    r'\{\s*(?:"type":\s*"function",\s*)?"(?:name|tool)":\s*"([\w-]+)",\s*"(?:arguments|parameters|args|input)":'
    r"|(?:print\()?default_api\.(\w+)\(|(?<=\[)(\w+)\(\w+=)"
)


class Fault(NamedTuple):
    """Words one way in which a reply fails to be an answer."""

    what: str  # the model did
    reminder: str  # for the model
    advice: str  # for the user


EMPTY = Fault(
    "sent an empty reply",
    "Your reply had no text and no tool call. Go on with the task, or give your answer if it is done.",
    "Send the prompt again, try /compact, or pick another model.",
)
CALL_AS_TEXT = Fault(
    "wrote a tool call as text",
    "Your reply has a tool call written as text, so nothing was run. Make it as a real tool call. "
    "If you only meant to show it, answer again with a sentence and the markup in a code block.",
    "Nothing of it was run. Switch on the server's parser of tool calls for this model, or pick another model.",
)


class FalseFinishConfig(Config):
    """Says how many such replies in a row fail the turn."""

    attempts: Positive = 3


class LastReplies(TypedFold, reads=[AssistantMessage, TurnStarted]):
    """Keeps the texts of this turn's replies since its last call."""

    def __init__(self) -> None:
        self.texts: list[str] = []

    def apply(self, event: Event) -> None:
        match event.payload:
            case AssistantMessage(text=text, calls=calls) if not calls:
                self.texts.append(text)
            case AssistantMessage() | TurnStarted():
                self.texts = []


def fault_of(text: str, tools: set[str]) -> Fault | None:
    if not text.strip():
        return EMPTY
    if not tools or not any(mark in text for mark in "<[{("):
        return None
    if (bare := re.match(_BARE_CALL, text)) and tools.intersection(bare.groups()):
        return CALL_AS_TEXT
    prose = re.sub(_CODE, "", text)
    return CALL_AS_TEXT if any(re.search(markup, prose) for markup in CALL_MARKUP.values()) else None


@plugin(config=FalseFinishConfig)
def apply(ctx: Context, config: FalseFinishConfig) -> None:
    async def ask_again(agent: Agent) -> str | None:
        header = agent.session.fold(History).header
        tools = {tool["name"] for tool in header.tools}
        faults = [fault_of(text, tools) for text in agent.session.fold(LastReplies).texts[-config.attempts :]]
        if not faults or (fault := faults[-1]) is None:
            return None
        if len(faults) == config.attempts and all(faults):
            raise DshError(f"{header.model} {fault.what}, so the task is not done. {fault.advice}")
        agent.notify(f"{header.model} {fault.what}, and is asked again.", "warning")
        return fault.reminder

    ctx.on(TURN_STOPPING, ask_again, order=order.TurnStopping.FALSE_FINISH)

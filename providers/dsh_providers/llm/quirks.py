"""What servers say when they refuse, and what it means. Each pattern is sought in the error, in lower case."""

from __future__ import annotations

import re
from typing import Literal, TypeVar

T = TypeVar("T")

# A way to write requests that some server needs.
Habit = Literal[
    "max_completion_tokens",  # in place of max_tokens
    "no stream_options",
    "all reasoning",  # every earlier reply has its reasoning, if only an empty one
    "no reasoning",  # none has
    "no summaries",  # summaries of the reasoning are not asked for
    "no cache key",
    "unsigned",  # sealed reasoning from before this request is left out
    "short ids",  # the id of a call has nine letters and digits
    "signed calls",  # each call has a signature
    "thinking switch",  # an effort goes with `thinking: enabled` or `disabled`
    "router",  # OpenRouter's fields for the effort and for caching
]

_REFUSED = "unsupported|not supported|unrecognized|unknown|unexpected|not permitted|not allowed|extra_forbidden"


def _refusal_of(field: str) -> str:
    return f"({_REFUSED}).{{0,80}}{field}|{field}.{{0,80}}({_REFUSED})"


# The request is sent again at once with this habit switched, and the habit is kept if that helps.
HABITS: tuple[tuple[str, str, Habit], ...] = (
    ("OpenAI", _refusal_of("max_tokens"), "max_completion_tokens"),
    ("Mistral", _refusal_of("max_completion_tokens"), "max_completion_tokens"),
    ("Azure, Mistral", _refusal_of("stream_options"), "no stream_options"),
    ("DeepSeek", r"reasoning_content.{0,80}(passed back|missing)|missing.{0,20}reasoning_content", "all reasoning"),
    ("Groq, Cerebras", _refusal_of(r"reasoning(_content|_details)?\b"), "no reasoning"),
    ("Anthropic", r"signature.{0,80}thinking|thinking.{0,200}(signature|cannot be modified)", "unsigned"),
    ("OpenAI", "invalid_encrypted_content|encrypted content.{0,120}could not be", "unsigned"),
    ("OpenAI", "encrypted content is not supported", "no reasoning"),
    ("OpenAI", "verified to generate reasoning summaries", "no summaries"),
    ("Azure", _refusal_of("prompt_cache_key"), "no cache key"),
    ("Mistral", "tool call id.{0,120}length of 9", "short ids"),
    ("Gemini", "missing a thought_signature", "signed calls"),
)

# These hold at any status: llama.cpp reports a full context as a 500.
CONTENT: tuple[tuple[str, str, Literal["overflow", "rejected"]], ...] = (
    ("DeepSeek, OpenRouter, vLLM", "maximum context length", "overflow"),
    ("OpenAI", "context_length_exceeded|exceeds the context window", "overflow"),
    ("OpenAI, Groq", "request too large for", "overflow"),  # more than a whole minute's quota
    ("llama.cpp", "exceeds the available context size|context size has been exceeded", "overflow"),
    ("Anthropic", "prompt is too long|exceed context limit", "overflow"),
    ("Ollama", "prompt too long|exceeds the context length", "overflow"),
    ("Bedrock", "input is too long", "overflow"),
    ("xAI", "maximum prompt length", "overflow"),
    ("Moonshot", "exceeded model token limit", "overflow"),
    ("Alibaba", "range of input length", "overflow"),
    ("Gemini", "input token count", "overflow"),
    ("LM Studio", "greater than the context length", "overflow"),
    ("SGLang", "longer than the model's context length", "overflow"),
    ("DeepSeek", "content exists risk", "rejected"),
    ("OpenAI", "invalid_prompt|string_above_max_length|string too long", "rejected"),
    ("Azure", "content_filter|content management policy", "rejected"),
    ("Alibaba", "data_inspection_failed", "rejected"),
)

# An empty account, which OpenAI reports as a 429. No wait helps.
NO_CREDIT = "insufficient_quota|credit balance is too low|exceeded_current_quota_error"

# Sought only when the request held images.
IMAGES = r"image|\bvision\b|multi-?modal"

# An error inside a 200 has no status of its own, but these types stand for one.
STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
}

# Finish reasons that are failures inside a 200.
FAILED_FINISHES = {
    "insufficient_system_resource": "DeepSeek",
    "aborted": "DeepSeek",
    "abort": "vLLM, SGLang",
    "error": "OpenRouter",
}


def matches(table: tuple[tuple[str, str, T], ...], text: str) -> list[T]:
    return [meaning for _, pattern, meaning in table if re.search(pattern, text, re.DOTALL)]

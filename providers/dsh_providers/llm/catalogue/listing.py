"""A server's own list of models, as it was when it was last asked."""

from __future__ import annotations

import contextlib
import math
import time
from pathlib import Path
from typing import Any

from dsh_acp.home import write_private
from dsh_acp.seams.llm import Price
from dsh_acp.text.encoding import Json, from_json, lookup, to_json

from .facts import Facts

MAX_AGE = 24 * 3600  # seconds
LEVELS = ("low", "medium", "high", "xhigh", "max")
NOT_FOR_CHAT = ("embed", "whisper", "tts", "transcribe", "moderation", "rerank", "realtime", "audio", "-image", "ocr")

# Where servers put each fact: Anthropic, OpenRouter, Groq, Mistral, vLLM, llama.cpp, Moonshot and Fireworks.
WINDOW = ("max_input_tokens", "context_length", "context_window", "max_context_length", "max_model_len", "meta.n_ctx")
OUTPUT = ("max_tokens", "top_provider.max_completion_tokens", "max_completion_tokens", "max_output_tokens")
IMAGES = ("capabilities.image_input.supported", "capabilities.vision", "supports_image_in", "supports_image_input")
TOOLS = ("capabilities.function_calling", "supports_tools")


class Listing:
    """Keeps the list in a file, so that no start has to ask for it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._fetched = 0.0
        self.entries: dict[str, Json] = {}
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):  # a damaged cache is no cache
            stored = from_json(path.read_bytes())
            self._take(stored["models"], float(stored["fetched"]))

    def is_stale(self) -> bool:
        return not 0 <= time.time() - self._fetched < MAX_AGE

    def store(self, entries: list[Json]) -> None:
        named = [entry for entry in entries if isinstance(entry.get("id"), str) and entry["id"].isprintable()]
        self._take([entry | {"description": None} for entry in named], time.time())
        with contextlib.suppress(OSError):
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_private(self._path, to_json({"fetched": self._fetched, "models": list(self.entries.values())}))

    def find(self, model: str) -> Json | None:
        """Return the entry of that name, or of that name with the date or the tag that an alias leaves out."""
        if entry := self.entries.get(model) or self.entries.get(f"{model}:latest"):
            return entry
        dated = (entry for name, entry in self.entries.items() if name[:-9] == model and name[-8:].isdecimal())
        return next(dated, None)

    def usable(self) -> list[str]:
        """Return the models that an agent can work with, newest first."""
        names = [name for name, entry in self.entries.items() if not is_retired(entry) and _takes_tools(entry)]
        return sorted(names, key=lambda name: release_time(self.entries[name]), reverse=True)

    def _take(self, entries: list[Json], fetched: float) -> None:
        self.entries = {str(entry["id"]).removeprefix("models/"): entry for entry in entries}  # that is Gemini's
        self._fetched = fetched


def listed_facts(entry: Json) -> Facts:
    modalities = _first(entry, list, "architecture.input_modalities")
    facts = Facts(
        window=_tokens(entry, WINDOW),
        max_tokens=_tokens(entry, OUTPUT),
        images="image" in modalities if modalities else _first(entry, bool, *IMAGES),
        price=_price(entry),
    )
    if parameters := _first(entry, list, "supported_parameters"):  # OpenRouter
        return facts if "reasoning" in parameters else facts._replace(efforts=())
    return facts.over(_claude_thinking(entry))


def is_retired(entry: Json) -> bool:
    if entry.get("lifecycle") == "retired" or entry.get("active") is False:
        return True
    end = _first(entry, str, "expiration_date", "deprecation")
    return bool(end) and end[:10] < time.strftime("%Y-%m-%d")


def is_for_chat(model: str) -> bool:
    return not any(word in model.lower() for word in NOT_FOR_CHAT)


def release_time(entry: Json) -> float:
    if date := _first(entry, str, "created_at"):
        from datetime import datetime

        with contextlib.suppress(ValueError):
            return datetime.fromisoformat(date).timestamp()
    return _first(entry, int, "created") or 0


def _takes_tools(entry: Json) -> bool:
    if parameters := _first(entry, list, "supported_parameters"):
        return "tools" in parameters
    return _first(entry, bool, *TOOLS) is not False and is_for_chat(entry["id"])


def _claude_thinking(entry: Json) -> Facts:
    def supports(name: str) -> bool:
        return bool(_first(entry, bool, f"capabilities.{name}.supported"))

    if _first(entry, dict, "capabilities.thinking.types") is None:
        return Facts()
    if not supports("thinking.types.adaptive"):
        return Facts(efforts=LEVELS[:3] if supports("thinking.types.enabled") else (), thinking="budget")
    levels = tuple(level for level in LEVELS if supports(f"effort.{level}"))
    off = next((kind for kind in ("disabled", "between_tools") if supports(f"thinking.types.{kind}")), None)
    return Facts(efforts=("off", *levels) if off else levels, thinking_off=off)


def _price(entry: Json) -> Price | None:
    """OpenRouter gives USD for one token, as text. A negative price is one that varies."""

    def per_million(name: str) -> float | None:
        try:
            price = round(float(entry["pricing"][name]) * 1e6, 9)
        except (LookupError, TypeError, ValueError):
            return None
        return price if 0 <= price < math.inf else None

    prompt = per_million("prompt")
    output = per_million("completion")
    cached = per_million("input_cache_read")
    if prompt is None or output is None:
        return None
    return Price(prompt, output, prompt if cached is None else cached, "USD", per_million("input_cache_write"))


def _tokens(entry: Json, paths: tuple[str, ...]) -> int | None:
    tokens = _first(entry, int, *paths)
    return tokens if tokens and tokens > 0 else None


def _first(entry: Json, kind: type, *paths: str) -> Any:
    """Return the first value of that type at one of these dotted paths, or None."""
    for path in paths:
        value = lookup(entry, path.split("."))
        if type(value) is kind:
            return value
    return None

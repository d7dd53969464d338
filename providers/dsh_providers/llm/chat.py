"""The Chat Completions wire format."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from dsh_acp.seams.llm import Finish, Usage
from dsh_acp.session.messages import Image, Message, ToolCall, text_block
from dsh_acp.text.encoding import Json, from_json, to_json

from .exchange import CallDraft, Exchange, call_arguments, call_name, count, string
from .quirks import FAILED_FINISHES
from .refusal import Refusal

FINISHES: dict[str, Finish] = {"length": "length", "model_length": "length", "content_filter": "refusal"}


class Chat(Exchange):
    path, models_path = "/chat/completions", "/models"
    habits_known = frozenset({"max_completion_tokens", "no stream_options", "all reasoning", "no reasoning"})
    id_pattern = r"[!-~]{1,128}"

    @staticmethod
    def headers(key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    @staticmethod
    def tool(spec: Json) -> Json:
        return {"type": "function", "function": spec}

    def encode(self, options: Json) -> bytes:
        request = self.request
        fields = {"model": request.model, "stream": True, **options}
        if "no stream_options" not in self.habits:
            fields["stream_options"] = {"include_usage": True}
        if request.max_tokens:
            name = "max_completion_tokens" if "max_completion_tokens" in self.habits else "max_tokens"
            fields[name] = request.max_tokens

        form = f"chat {self.author} {self.images} {sorted(self.habits)}"
        pieces = [b"," + to_json({"role": "system", "content": request.system})] if request.system else []
        pictures: list[bytes] = []  # a result cannot hold images, so they follow the step's last result
        for message in request.messages:
            if not (cached := message.encoded) or cached[0] != form:
                cached = message.encoded = form, b"," + self._message(message)
            if pictures and message.role != "tool":
                pieces += pictures
                pictures = []
            if message.images and message.role == "tool":
                result, _, picture = cached[1].partition(b"\n")
                pieces.append(result)
                pictures.append(picture)
            else:
                pieces.append(cached[1])
        pieces += pictures
        pieces[:1] = [first[1:] for first in pieces[:1]]
        return self.join(fields, pieces)

    def _message(self, message: Message) -> bytes:
        """A result's images are a second message, on a second line."""
        own = message.model == self.author
        if message.role == "assistant":
            return to_json(self._assistant(message, own))
        text, images = self.content(message)
        if message.answers is None:
            return to_json(_user(text, images))
        call_id = self.call_id(message.answers, own)
        result = to_json({"role": "tool", "tool_call_id": call_id, "content": text or "The image follows."})
        return result + b"\n," + to_json(_user(f"From the result of {call_id}:", images)) if images else result

    def _assistant(self, message: Message, own: bool) -> Json:
        wire: Json = {"role": "assistant", "content": self.content(message)[0]}
        native = (message.native or {}) if own and "no reasoning" not in self.habits else {}
        if "all reasoning" in self.habits:
            wire["reasoning_content"] = message.reasoning
        elif "reasoning_details" in native:
            wire["reasoning_details"] = native["reasoning_details"]
        elif "reasoningIn" in native:
            wire[native["reasoningIn"]] = message.reasoning
        if message.calls:
            wire["tool_calls"] = [self._call(call, own) for call in message.calls]
        return wire

    def _call(self, call: ToolCall, own: bool) -> Json:
        function = {"name": call_name(call), "arguments": call_arguments(call)}
        native = (call.native or {}) if own else {}
        return {**native, "id": self.call_id(call, own), "type": "function", "function": function}

    # The reply

    @cached_property
    def _native(self) -> Json:
        return {}

    @cached_property
    def _by_index(self) -> dict[object, CallDraft]:
        return {}

    def native(self) -> Json | None:
        return self._native or None

    def take(self, event: Json) -> None:
        if usage := event.get("usage"):
            cached = usage.get("prompt_cache_hit_tokens") or (usage.get("prompt_tokens_details") or {}).get(
                "cached_tokens"
            )
            self.usage = Usage(count(usage.get("prompt_tokens")), count(usage.get("completion_tokens")), count(cached))
        for choice in event.get("choices") or ():  # Azure sends chunks without any
            if choice.get("error"):
                raise Refusal(choice)
            self._take_delta(choice.get("delta") or choice.get("message") or {})
            if reason := choice.get("finish_reason"):  # Azure sends a null one after the real one
                if reason in FAILED_FINISHES:
                    raise Refusal(f"The reply ended early, with the finish reason {reason}")
                self.finish = FINISHES.get(reason, self.finish or "stop")

    def _take_delta(self, delta: Json) -> None:
        if thought := delta.get("reasoning_content") or delta.get("reasoning"):  # the second is Ollama's
            self._native["reasoningIn"] = "reasoning_content" if delta.get("reasoning_content") else "reasoning"
            self.say("reasoning", string(thought))
        self.say("text", string(delta.get("content") or delta.get("refusal")))
        for detail in delta.get("reasoning_details") or ():
            _add_detail(self._native.setdefault("reasoning_details", []), detail)
        for fragment in delta.get("tool_calls") or ():
            self._take_call(fragment)

    def _take_call(self, fragment: Json) -> None:
        function, index = fragment.get("function") or {}, fragment.get("index")
        server_id, name, arguments = (
            str(fragment.get("id") or ""),
            string(function.get("name")),
            function.get("arguments"),
        )
        arguments = to_json(arguments).decode() if isinstance(arguments, dict) else string(arguments)
        call = self._by_index.get(index)
        if call is None or _starts_another(call, server_id, name, arguments):
            if not (server_id or name or arguments):
                return
            call = self._by_index[index] = CallDraft(server_id, name)
            self.calls.append(call)
        elif name != call.name:
            call.name += name
        call.id = call.id or server_id
        call.parts.append(arguments)
        if signature := fragment.get("extra_content"):  # Gemini
            call.native["extra_content"] = signature


def _user(text: str, images: Sequence[Image]) -> Json:
    if not images:
        return {"role": "user", "content": text}
    urls = [{"type": "image_url", "image_url": {"url": f"data:{each.mime_type};base64,{each.data}"}} for each in images]
    return {"role": "user", "content": [text_block(text), *urls] if text else urls}


def _starts_another(call: CallDraft, server_id: str, name: str, arguments: str) -> bool:
    """Gemini gives calls no index and Ollama gives all the same one, while others repeat the name in each fragment."""
    if not (name and call.name):
        return False
    if server_id and call.id and server_id != call.id:
        return True
    if name == call.name and not arguments.lstrip().startswith("{"):
        return False
    try:
        from_json("".join(call.parts))
    except ValueError:
        return False
    return True


def _add_detail(details: list[Json], detail: Json) -> None:
    """OpenRouter streams a block of reasoning in fragments, and wants it back whole."""
    field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
    last = details[-1] if details else {}
    if field and all(last.get(key) == detail.get(key) for key in ("type", "index")):
        whole = string(last.get(field)) + string(detail.get(field))
        last |= {key: value for key, value in detail.items() if value} | {field: whole}
    else:
        details.append(detail)

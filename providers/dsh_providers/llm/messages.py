"""Anthropic's Messages wire format."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

from dsh_acp.seams.llm import Finish, Usage
from dsh_acp.session.messages import Message, ToolCall, text_block
from dsh_acp.text.encoding import Json, from_json, to_json

from .exchange import CallDraft, Exchange, call_arguments, call_name, count, string

FINISHES: dict[str, Finish] = {"max_tokens": "length", "model_context_window_exceeded": "length", "refusal": "refusal"}
DEFAULT_LIMIT = 32_000  # the format has no request without one
CACHE = {"cache_control": {"type": "ephemeral"}}
OPENINGS = {role: b']},{"role":"%s","content":[' % role.encode() for role in ("user", "assistant")}
STREAMED = {"text_delta": "text", "thinking_delta": "thinking", "signature_delta": "signature"}
Draft = tuple[Json, dict[str, list[str]]]  # how a block started, and the pieces of its fields


class Messages(Exchange):
    path, models_path = "/v1/messages", "/v1/models"
    habits_known = frozenset({"unsigned"})
    id_pattern = r"[a-zA-Z0-9_-]{1,128}"

    @staticmethod
    def headers(key: str) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})

    @staticmethod
    def tool(spec: Json) -> Json:
        return {"name": spec["name"], "description": spec["description"], "input_schema": spec["parameters"]}

    @cached_property
    def _signed_since(self) -> int:
        """A signature is bound to all that came before it, so the thinking of older messages than this is left out."""
        messages = self.request.messages
        if "unsigned" in self.habits:
            return max((message.seq + 1 for message in messages), default=0)
        last = next((m for m in reversed(messages) if m.role == "assistant" and m.model == self.author), None)
        return max(self.request.stable_since, count(((last and last.native) or {}).get("signedSince")))

    def encode(self, options: Json) -> bytes:
        request = self.request
        fields = {"model": request.model, "max_tokens": request.max_tokens or DEFAULT_LIMIT, "stream": True, **options}
        if request.system.strip():
            fields["system"] = [text_block(request.system) | CACHE]

        forms = [f"messages {self.author} {self.images} {own}" for own in (False, True)]
        pieces: list[bytes] = []
        own, role, since, last_end = False, "", self._signed_since, 0
        for message in request.messages:
            if message.role == "assistant":  # its results follow it, and must use the same ids
                own, last_end = message.seq >= since and message.model == self.author, len(pieces)
            if not (cached := message.encoded) or cached[0] != forms[own]:
                cached = message.encoded = forms[own], to_json(list(self._blocks(message, own)))[1:-1]
            joint = b"," if role == message.role == "tool" else OPENINGS.get(message.role) or OPENINGS["user"]
            pieces += joint, cached[1]
            role = message.role
        if not pieces:
            return self.join(fields, [])
        # The server looks only 20 blocks back for a cached prefix, so the end of the last request is marked too.
        for end in {last_end, len(pieces)} - {0}:
            pieces[end - 1] = pieces[end - 1][:-1] + b"," + to_json(CACHE)[1:]
        pieces[0] = pieces[0].removeprefix(b"]},")
        return self.join(fields, [*pieces, b"]}"])

    def _blocks(self, message: Message, own: bool) -> Iterable[Json]:
        if message.role == "assistant":
            return self._assistant(message, own)
        text, images = self.content(message)
        sources = [{"type": "base64", "media_type": image.mime_type, "data": image.data} for image in images]
        blocks = [text_block(text)] * bool(text) + [{"type": "image", "source": source} for source in sources]
        if message.answers is None:
            return blocks
        result = {"type": "tool_result", "tool_use_id": self.call_id(message.answers, own), "content": blocks}
        return [{**result, "is_error": True} if message.error else result]

    def _assistant(self, message: Message, own: bool) -> Iterable[Json]:
        calls = (self._call(call, own) for call in message.calls)
        if own and (blocks := (message.native or {}).get("blocks")):
            return [next(calls) if block["type"] == "tool_use" else block for block in blocks]
        thinking = {"type": "thinking", "thinking": message.reasoning, "signature": ""}
        said = [text_block(text)] if (text := self.content(message)[0]) else []
        return [*[thinking] * ("all reasoning" in self.habits), *said, *calls]

    def _call(self, call: ToolCall, own: bool) -> Json:
        arguments = from_json(call_arguments(call))
        return {"type": "tool_use", "id": self.call_id(call, own), "name": call_name(call), "input": arguments}

    # The reply

    @cached_property
    def _drafts(self) -> list[Draft]:
        return []

    @cached_property
    def _by_index(self) -> dict[object, Draft]:
        return {}

    @cached_property
    def _counts(self) -> dict[str, int]:
        return {}

    def take(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta":
                self._extend(event["index"], event["delta"])
            case "content_block_start":
                self._start(event["index"], event["content_block"])
            case "message_start":
                self._settle(event["message"], event["message"].get("usage"))
            case "message_delta":
                self._settle(event.get("delta") or {}, event.get("usage"))
            case "message_stop":
                self.ended = True
            case "message":
                for index, block in enumerate(event["content"]):
                    self._start(index, block)
                self._settle(event, event.get("usage"))

    def _start(self, index: object, block: Json) -> None:
        fields: dict[str, list[str]] = {field: [] for field in STREAMED.values()}
        self._by_index[index] = block, fields
        self._drafts.append((block, fields))
        if block["type"] == "tool_use":
            call = CallDraft(string(block.get("id")), string(block.get("name")))
            self.calls.append(call)
            fields["input"] = call.parts
            if block.get("input"):
                call.parts.append(to_json(block["input"]).decode())
        for kind, field in STREAMED.items():
            self._extend(index, {"type": kind, field: block.get(field)})

    def _extend(self, index: object, delta: Json) -> None:
        block, fields = self._by_index[index]
        if field := STREAMED.get(delta["type"]):
            fields[field].append(piece := string(delta[field]))
            if field != "signature":
                self.say("text" if field == "text" else "reasoning", piece)
        elif delta["type"] == "input_json_delta" and "input" in fields and (piece := string(delta["partial_json"])):
            if block.pop("input", None):  # the fragments take the place of what the start held
                fields["input"].clear()
            fields["input"].append(piece)

    def _settle(self, state: Json, usage: Json | None) -> None:
        if reason := state.get("stop_reason"):
            self.finish = FINISHES.get(reason, "stop")
        if usage:
            self._counts |= {name: value for name, value in usage.items() if count(value)}
            names = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens")
            fresh, written, cached, output = (self._counts.get(name, 0) for name in names)
            self.usage = Usage(fresh + written + cached, output, cached)

    def native(self) -> Json | None:
        """A reply that holds thinking goes back block by block, in its order. Its calls are only marked."""
        blocks: list[Json] = []
        for block, fields in self._drafts:
            text, thinking, signature = ("".join(fields[field]) for field in STREAMED.values())
            if block["type"] == "thinking" and signature:
                blocks.append({"type": "thinking", "thinking": thinking, "signature": signature})
            elif block["type"] in ("redacted_thinking", "tool_use"):
                blocks.append({"type": "tool_use"} if block["type"] == "tool_use" else block)
            elif text.strip():
                blocks.append(text_block(text))
        native: Json = {"blocks": blocks} if any("thinking" in block["type"] for block in blocks) else {}
        if self._signed_since > self.request.stable_since:  # the server refused a signature, and would again
            native["signedSince"] = self._signed_since
        return native or None

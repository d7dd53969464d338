"""What the model sees, folded from the log."""

from __future__ import annotations

from dataclasses import replace

from dsh_acp.text.encoding import Json, from_json, to_json

from .log import Event, Session
from .messages import Message, ToolCall, estimate_tokens, images_of, text_of


class History:
    def __init__(self) -> None:
        self.header: Json = {}
        self.messages: list[Message] = []
        self.topics: dict[str, Message] = {}
        self.stable_since = 0  # the seq of the last event that changed what earlier requests held
        self.unanswered: dict[str, ToolCall] = {}
        self._reply: Message | None = None
        self._results: dict[str, Message] = {}
        self._estimate = self.header_tokens = 0
        self._scale = 1.0

    @property
    def tokens(self) -> int:
        """The size of the next request: an estimate, scaled to the server's last count."""
        return self.scaled(self._estimate + self.header_tokens)

    @property
    def unseen(self) -> list[Message]:
        """The messages after the model's last reply."""
        start = len(self.messages)
        while start and self.messages[start - 1].role != "assistant":
            start -= 1
        return self.messages[start:]

    def scaled(self, estimate: int) -> int:
        return round(estimate * self._scale)

    def apply(self, event: Event) -> None:
        data = event.data
        match event.type:
            case "user/message":
                content = data["content"]
                self._add(Message(event.seq, "user", text_of(content), images_of(content), topic=data.get("topic", "")))
            case "assistant/message":
                self._add_reply(event)
            case "tool/result" if data["id"] in self.unanswered:
                self._add_result(event)
            case "request/header":
                if any(data[key] != self.header.get(key) for key in ("system", "tools")):
                    self.stable_since = event.seq
                self.header = data
                self.header_tokens = estimate_tokens(data["system"]) + len(to_json(data["tools"])) // 4
            case "history/replace":
                self._replace(event)
            case "history/edit":
                texts = {edit["seq"]: edit["text"] for edit in data["edits"]}
                edited = (replace(m, text=texts[m.seq], images=()) if m.seq in texts else m for m in self.messages)
                self._rewrite(event, list(edited))

    def _add(self, message: Message) -> None:
        if message.topic:
            self.topics[message.topic] = message
        self.messages.append(message)
        self._estimate += message.tokens

    def _add_reply(self, event: Event) -> None:
        data = event.data
        self.unanswered = {call["id"]: ToolCall(**call) for call in data.get("calls", ())}
        text, calls = data.get("text", ""), tuple(map(_sendable, self.unanswered.values()))
        if calls or text.strip():  # servers refuse a reply that holds nothing
            self._reply = Message(
                event.seq, "assistant", text, (), data.get("reasoning", ""), calls, data.get("native"), data["model"]
            )
            self._add(self._reply)
        if (usage := data.get("usage")) and usage["input"]:
            # The bounds keep one wrong count, as from a server that cuts prompts in silence, from hiding a full window.
            counted = (usage["input"] + usage["output"]) / max(self._estimate + self.header_tokens, 1)
            self._scale = min(max(counted, 0.5), 3)

    def _add_result(self, event: Event) -> None:
        assert self._reply
        data = event.data
        del self.unanswered[data["id"]]
        call = next(call for call in self._reply.calls if call.id == data["id"])
        images, error = images_of(data.get("images", [])), data.get("error", False)
        self._results[call.id] = Message(
            event.seq, "tool", data["text"], images, model=self._reply.model, answers=call, error=error
        )
        if not self.unanswered:  # results are logged as they come, and shown in the order of the calls
            for call in self._reply.calls:
                self._add(self._results.pop(call.id))

    def _replace(self, event: Event) -> None:
        first, last = event.data["from"], event.data["to"]
        before = [m for m in self.messages if m.seq < first]
        current = [m for m in self.messages if first <= m.seq <= last and self.topics.get(m.topic) is m]
        summary = Message(last, "user", event.data["text"])
        self._rewrite(event, [*before, *current, summary, *(m for m in self.messages if m.seq > last)])

    def _rewrite(self, event: Event, messages: list[Message]) -> None:
        self.messages, self.stable_since = messages, event.seq
        self._estimate = sum(message.tokens for message in messages)


def edit_history(session: Session, texts: dict[int, str]) -> None:
    """From now on the model sees these texts, and no images, in place of the messages with these seqs."""
    if texts:
        session.append("history/edit", edits=[{"seq": seq, "text": text} for seq, text in texts.items()])


def _sendable(call: ToolCall) -> ToolCall:
    """Servers refuse a history with broken arguments. The call's result tells the model what was wrong."""
    try:
        sound = isinstance(from_json(call.arguments), dict)
    except ValueError:
        sound = False
    return call if sound else call._replace(arguments="{}")

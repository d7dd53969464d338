"""Turns the events of a log into ACP session updates, in the same way live and when a session is loaded."""

from __future__ import annotations

from collections.abc import Iterator

from dsh_acp.seams.approval import Approval, Diff
from dsh_acp.session.folds import prompt_of
from dsh_acp.session.log import Event, Session
from dsh_acp.session.messages import text_block
from dsh_acp.session.versions import Versions
from dsh_acp.text.diff import hunks
from dsh_acp.text.encoding import Json, from_json
from dsh_acp.text.excerpts import fenced, head_and_tail

SHOWN_TEXT = 8000  # characters of a result that an editor gets
WHOLE_DIFF = 2**15  # past this many characters, a finished change is shown without the rest of its file
WHOLE_APPROVAL = 2**21  # and so is one that waits for approval


def chunk(kind: str, text: str) -> Json:
    return {"sessionUpdate": f"{kind}_chunk", "content": text_block(text)}


def call_update(call_id: str, **fields: object) -> Json:
    return {"sessionUpdate": "tool_call_update", "toolCallId": call_id, **fields}


def text_content(markdown: str) -> Json:
    return {"type": "content", "content": text_block(markdown)}


def approval_content(approval: Approval) -> list[Json]:
    diff = [_diff_content(approval.diff, WHOLE_APPROVAL)] if approval.diff else []
    return diff + ([text_content(approval.detail)] if approval.detail else [])


def _diff_content(diff: Diff, whole_up_to: int) -> Json:
    path, before, after = diff
    if before and len(before) + len(after) > whole_up_to:
        old, new = before.split("\n"), after.split("\n")
        if changes := hunks(old, new):
            top, below = max(changes[0].start - 3, 0), max(len(old) - changes[-1].end - 3, 0)
            before, after = ("\n".join(lines[top : len(lines) - below]) for lines in (old, new))
    return {"type": "diff", "path": path, "oldText": before, "newText": after}


class Translator:
    """For calls, plans and the output of commands. The text of replies is streamed live, so only `replay` has it."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._arguments: dict[str, str] = {}
        self._quiet: dict[str, Json] = {}

    def updates(self, event: Event) -> Iterator[Json]:
        data = event.data
        match event.type:
            case "assistant/message":
                self._arguments = {call["id"]: call["arguments"] for call in data.get("calls", ())}
            case "tool/call" if data.get("quiet"):
                self._quiet[data["id"]] = self._announcement(data)
            case "tool/call":
                yield self._announcement(data)
            case "tool/start" if data["id"] not in self._quiet:
                yield call_update(data["id"], status="in_progress")
            case "tool/result":
                held = self._quiet.pop(data["id"], None)
                if held is None or data.get("error"):
                    yield from [held] if held else []
                    status = "failed" if data.get("error") else "completed"
                    yield call_update(data["id"], status=status, content=self._outcome(data))
            case "plan/update":
                yield {"sessionUpdate": "plan", "entries": [{"priority": "medium", **todo} for todo in data["todos"]]}
            case "command/output":
                yield chunk("agent_message", data["text"])

    def replay(self) -> Iterator[Json]:
        """The whole thread, with each call once, as it ended."""
        calls: dict[str, Json] = {}
        step: list[Json] = []
        for event in self._session.events:
            for block in prompt_of(event) or ():
                yield {"sessionUpdate": "user_message_chunk", "messageId": f"m{event.seq}", "content": _shown(block)}
            if event.type == "assistant/message":
                texts = (("agent_thought", event.data.get("reasoning")), ("agent_message", event.data.get("text")))
                yield from (chunk(kind, text) for kind, text in texts if text)
            for update in self.updates(event):
                if update["sessionUpdate"] == "tool_call_update":
                    calls[update["toolCallId"]].update(update, sessionUpdate="tool_call")
                else:
                    step.append(update)
                    calls[update.get("toolCallId", "")] = update
            if event.type in ("step/end", "turn/end"):
                yield from step
                calls, step = {}, []

    def _announcement(self, data: Json) -> Json:
        update = {"sessionUpdate": "tool_call", "toolCallId": data["id"], "status": "pending"}
        update |= {key: data[key] for key in ("title", "name", "kind")}
        if "paths" in data:
            line = {"line": data["line"]} if "line" in data else {}
            update["locations"] = [{"path": path, **line} for path in data["paths"]]
        try:
            return {**update, "rawInput": from_json(data.get("arguments") or self._arguments.get(data["id"], ""))}
        except ValueError:
            return update

    def _outcome(self, data: Json) -> list[Json]:
        if diff := data.get("view", {}).get("diff"):
            versions = self._session.fold(Versions)
            before = diff["before"] and versions.text(diff["before"])
            return [_diff_content(Diff(diff["path"], before, versions.text(diff["after"])), WHOLE_DIFF)]
        if markdown := data.get("view", {}).get("markdown"):
            return [text_content(markdown)]
        images = [{"type": "content", "content": image} for image in data.get("images", ())]
        return [text_content(fenced(head_and_tail(data["text"], SHOWN_TEXT))), *images]


def _shown(block: Json) -> Json:
    if block["type"] != "file":
        return block
    if "text" in block:
        return {"type": "resource", "resource": {"uri": block["uri"], "text": block["text"]}}
    return {
        "type": "resource_link",
        "uri": block["uri"],
        "name": (block.get("path") or block["uri"]).rpartition("/")[2],
    }

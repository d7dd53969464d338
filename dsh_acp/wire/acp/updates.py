"""Spells the parts of the host's view as ACP does."""

from __future__ import annotations

from dsh_acp.host.view import CallItem, Commands, Meter, Options
from dsh_acp.seams.approval import Approval, Diff
from dsh_acp.session.content import Block, text_block
from dsh_acp.text.encoding import Json, from_json
from dsh_acp.text.excerpts import fenced, head_and_tail

SHOWN_TEXT = 8000  # characters of a result that an editor gets
WHOLE_APPROVAL = 2**21  # past this many characters, a change that waits is shown without the rest of its file
CATEGORIES = {"mode": "mode", "model": "model", "effort": "thought_level"}


def chunk(kind: str, message_id: str, text: str) -> Json:
    return {"sessionUpdate": f"{kind}_chunk", "messageId": message_id, "content": text_block(text)}


def call_update(call_id: str, **fields: object) -> Json:
    return {"sessionUpdate": "tool_call_update", "toolCallId": call_id, **fields}


def text_content(markdown: str) -> Json:
    return {"type": "content", "content": text_block(markdown)}


def approval_content(approval: Approval) -> list[Json]:
    diff = [_diff_content(each.trimmed(WHOLE_APPROVAL)) for each in approval.diffs]
    return diff + ([text_content(approval.detail)] if approval.detail else [])


def call_announcement(call: CallItem) -> Json:
    update: Json = {"sessionUpdate": "tool_call", "toolCallId": call.id, "status": call.status}
    update |= {"title": call.title, "name": call.name, "kind": call.kind}
    if call.paths:
        line = {} if call.line is None else {"line": call.line}
        update["locations"] = [{"path": path, **line} for path in call.paths]
    try:
        return {**update, "rawInput": from_json(call.arguments)}
    except ValueError:
        return update


def call_outcome(call: CallItem) -> list[Json]:
    if call.diffs:
        return [_diff_content(diff) for diff in call.diffs]
    if call.markdown:
        return [text_content(call.markdown)]
    images = [{"type": "content", "content": image} for image in call.images]
    return [text_content(fenced(head_and_tail(call.result, SHOWN_TEXT))), *images]


def prompt_block(block: Block) -> Json:
    if block["type"] != "file":
        return dict(block)
    if "text" in block:
        return {"type": "resource", "resource": {"uri": block["uri"], "text": block["text"]}}
    name = (block.get("path") or block["uri"]).rpartition("/")[2]
    return {"type": "resource_link", "uri": block["uri"], "name": name}


def config_options(options: Options) -> list[Json]:
    return [
        {
            "id": option.id,
            "name": option.name,
            "category": CATEGORIES[option.id],
            "type": "select",
            "currentValue": option.value,
            "options": [{key: value for key, value in choice._asdict().items() if value} for choice in option.choices],
        }
        for option in options.options
    ]


def session_state(options: Options) -> Json:
    mode = options.find("mode")
    modes = [{"id": choice.value, "name": choice.name, "description": choice.description} for choice in mode.choices]
    return {"modes": {"currentModeId": mode.value, "availableModes": modes}, "configOptions": config_options(options)}


def usage_update(meter: Meter) -> Json:
    update: Json = {"sessionUpdate": "usage_update", "used": meter.used, "size": meter.size}
    if meter.cost is not None:
        update["cost"] = {"amount": meter.cost, "currency": meter.currency}
    return update


def commands_update(commands: Commands) -> Json:
    available = [
        {"name": name, "description": description, **({"input": {"hint": hint}} if hint else {})}
        for name, description, hint in commands.commands
    ]
    return {"sessionUpdate": "available_commands_update", "availableCommands": available}


def _diff_content(diff: Diff) -> Json:
    return {"type": "diff", "path": diff.path, "oldText": diff.before, "newText": diff.after}

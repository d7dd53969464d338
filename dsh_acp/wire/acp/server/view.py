"""Sends the host's view as it is, to a client that announces `_meta.dsh.view`.

ACP's own updates can only add to a thread. The view in the browser and in VS Code also has to show a prompt as queued,
take a reply back, and say how each turn ended.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from dsh_acp.agent.events import Notice
from dsh_acp.host.view import ENDINGS, CallItem, EndItem, Item, Snapshot, SubagentItem, Update, is_queued, updated
from dsh_acp.host.wording import verdict_of
from dsh_acp.seams.approval import Approval, Diff
from dsh_acp.text.encoding import Json, json_object
from dsh_acp.text.excerpts import head_and_tail, without_escapes
from dsh_acp.wire.acp.updates import SHOWN_TEXT

PAGE = 150  # items in a snapshot, and in each answer to a request for earlier ones
LONGEST_DIFF = 200_000  # characters


class ViewPresenter:
    """Shows one session to one such client. A long thread is sent from its end, a page at a time."""

    def __init__(self, notify: Callable[[str, Json], object]) -> None:
        self._notify = notify
        self.state: Snapshot | None = None  # kept up to date, but for its items
        self.own_prompts = 0
        self.parents: dict[str, str] = {}  # of subagents
        self._earlier: list[Item] = []
        self._diffs: dict[str, Sequence[Diff]] = {}  # by call

    def session_of(self, call_id: str) -> str:
        assert self.state
        return self.state.session

    def show(self, update: Update) -> None:
        more = {}
        for item in update.items if isinstance(update, Snapshot) else [update]:
            if isinstance(item, CallItem) and item.diffs:
                self._diffs[item.id] = item.diffs
        if isinstance(update, Snapshot):
            self.state = update._replace(items=())
            self.parents = {item.id: item.session for item in update.items if isinstance(item, SubagentItem)}
            self._earlier = list(update.items)
            update = update._replace(items=self._take_page(update.session, with_all_open=True))
            more = {"more": bool(self._earlier)}
        assert self.state
        self.state = updated(self.state, update)
        if isinstance(update, SubagentItem):
            self.parents[update.id] = update.session
        self._notify("_dsh/view", {"sessionId": self.state.session, "update": {**as_json(update), **more}})

    def show_notice(self, notice: Notice) -> None:
        self.show(notice)

    def earlier(self) -> Json:
        assert self.state
        return {"items": as_json(self._take_page(self.state.session)), "more": bool(self._earlier)}

    def changes(self, call_id: str) -> Json:
        """Give the texts before and after a call, of which the thread shows only the lines that differ."""
        diffs = self._diffs.get(call_id, ())
        return {"changes": [{"path": diff.path, "oldText": diff.before, "newText": diff.after} for diff in diffs]}

    def _take_page(self, root: str, *, with_all_open: bool = False) -> list[Item]:
        """Take the last items, from one of the main session on, so that no subagent's work lacks its call."""
        items = self._earlier
        start = max(len(items) - PAGE, 0)
        if with_all_open:  # these will change
            start = min([start, *(index for index, item in enumerate(items) if _is_open(item))])
        calls = {item.id: index for index, item in enumerate(items) if isinstance(item, CallItem)}
        while start and (earliest := _first_needed(items[start:], root, start, calls)) < start:
            start = earliest
        self._earlier = items[:start]
        return items[start:]


def _is_open(item: Item) -> bool:
    return is_queued(item) or (isinstance(item, CallItem) and not item.finished)


def _first_needed(page: list[Item], root: str, start: int, calls: dict[str, int]) -> int:
    if page[0].session != root:
        return start - 1
    return min([start, *(calls.get(item.call, start) for item in page if isinstance(item, SubagentItem))])


def as_json(value: Any) -> Any:
    """Turn a value of the view into JSON, with the name of its class as `type`."""
    if isinstance(value, Diff):
        return diff_as_json(value)
    if isinstance(value, CallItem):
        return _call_as_json(value)
    if hasattr(value, "_asdict"):
        fields = {name: as_json(each) for name, each in value._asdict().items()}
        if isinstance(value, EndItem):
            fields["text"] = value.error or ENDINGS.get(value.stop_reason, "")
        return {"type": type(value).__name__, **fields}
    return [as_json(each) for each in value] if isinstance(value, (list, tuple)) else value


def diff_as_json(diff: Diff) -> Json:
    return {"path": diff.path, "created": diff.before is None, "unified": head_and_tail(diff.unified(), LONGEST_DIFF)}


def approval_as_json(approval: Approval) -> Json:
    later = []
    for edit in approval.later_edits:
        arguments = json_object(edit.arguments) or {}
        path = arguments.get("file_path")
        if isinstance(path, str) and (diffs := _proposed(path, arguments)):
            later.append({"callId": edit.call_id, "path": path, "diffs": as_json(diffs)})
    return {"diffs": as_json(approval.diffs), "later": later}


def _call_as_json(call: CallItem) -> Json:
    arguments = json_object(call.arguments) or {}
    was_not_made = call.kind == "edit" and call.status == "failed" and call.paths
    diffs = call.diffs or (_proposed(call.paths[0], arguments) if was_not_made else ())
    fields = call._replace(result=without_escapes(head_and_tail(call.result, SHOWN_TEXT)))._asdict()
    state, verdict = verdict_of(call)
    shown = {"arguments": arguments, "diffs": as_json(diffs), "state": state, "verdict": verdict}
    return {"type": CallItem.__name__, **fields, **shown}


def _proposed(path: str, arguments: Json) -> list[Diff]:
    """Rebuild from its arguments what an edit would change that has not been made."""
    edits = arguments["edits"] if isinstance(arguments.get("edits"), list) else [arguments]
    diffs = []
    for edit in edits:
        match edit:
            case {"old_string": str(old), "new_string": str(new)}:
                diffs.append(Diff(path, old, new))
            case {"content": str(content)}:
                diffs.append(Diff(path, None, content))
    return diffs

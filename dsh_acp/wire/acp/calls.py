"""Tells an ACP client about calls as they go on."""

from __future__ import annotations

from collections.abc import Iterator

from dsh_acp.agent.tools import OUTPUT_TAIL
from dsh_acp.host.view import CallItem
from dsh_acp.text.encoding import Json
from dsh_acp.text.excerpts import fenced

from .updates import call_announcement, call_outcome, call_update, text_content


class OpenCalls:
    """Remembers what the client has been told of each call that has not finished, and sends only what is new.

    With `terminal_cwd`, a command gets the client's display-only terminal. It still runs in our sandbox.
    """

    def __init__(self, terminal_cwd: str | None) -> None:
        self._terminal_cwd = terminal_cwd
        self.shown: dict[str, CallItem] = {}

    def on_item(self, call: CallItem) -> Iterator[Json]:
        if call.quiet and call.status != "failed":
            return
        before = self.shown.pop(call.id, None)
        if not call.finished:
            self.shown[call.id] = call._replace(output=before.output if before else "")
        if before is None:
            yield self._announcement(call)
            if call.output:
                yield from self.on_output(call.id, call.output)
        elif call.finished:
            yield from self._outcome(call, before.output)
        elif call.status != before.status:
            # A request for approval has put its own content in the terminal's place.
            yield call_update(call.id, status=call.status, **self._terminal(call))

    def on_output(self, call_id: str, text: str) -> Iterator[Json]:
        if (call := self.shown.get(call_id)) is None:
            return
        tail = (call.output + text)[-OUTPUT_TAIL:]
        self.shown[call_id] = call._replace(output=tail)
        if self._terminal(call):
            yield _terminal_output(call_id, text)
        else:
            yield call_update(call_id, content=[text_content(fenced(tail))])

    def _announcement(self, call: CallItem) -> Json:
        update = call_announcement(call)
        if call.finished:
            return {**update, "content": call_outcome(call)}
        if terminal := self._terminal(call):
            info = {"terminal_id": call.id, "cwd": self._terminal_cwd}
            return {**update, **terminal, "_meta": {"terminal_info": info}}
        return update

    def _outcome(self, call: CallItem, printed: str) -> Iterator[Json]:
        if not (terminal := self._terminal(call)):
            yield call_update(call.id, status=call.status, content=call_outcome(call))
            return
        if not printed:
            yield _terminal_output(call.id, call.result)
        elif call.status == "failed":
            yield _terminal_output(call.id, f"\n{call.result}")
        ended = {"terminal_id": call.id, "exit_code": call.exit, "signal": None}
        yield call_update(call.id, status=call.status, **terminal, _meta={"terminal_exit": ended})

    def _terminal(self, call: CallItem) -> Json:
        if call.kind == "execute" and self._terminal_cwd:
            return {"content": [{"type": "terminal", "terminalId": call.id}]}
        return {}


def _terminal_output(call_id: str, text: str) -> Json:
    return call_update(call_id, _meta={"terminal_output": {"terminal_id": call_id, "data": text}})

"""A subagent as a session of its own, for a client that can show one."""

from __future__ import annotations

from collections.abc import Callable

from dsh_acp.agent.agent import Agent
from dsh_acp.agent.events import APPENDED
from dsh_acp.kernel import Context
from dsh_acp.session.folds import prompt_of
from dsh_acp.session.log import Event
from dsh_acp.session.messages import text_block, typed_text
from dsh_acp.text.encoding import Json
from dsh_acp.text.excerpts import first_line
from dsh_acp.wire.acp.thread import Thread

from .editor import Editor


def expose(ctx: Context, child: Agent, capabilities: Json, send: Callable[[Agent, Json], object]) -> None:
    parent, editor, titled = child.parent, child.user, False
    if parent is None or not isinstance(editor, Editor):
        return

    def describe(**fields: object) -> None:
        send(parent, {"sessionUpdate": "subagent_update", "sessionId": child.id, **fields})

    def follow(appended: tuple[Agent, Event]) -> None:
        nonlocal titled
        event = appended[1]
        match event.type:
            case "turn/start":
                describe(state={"state": "running"})
            case "turn/end":
                reason = event.data["stopReason"]
                describe(state={"state": "idle", "stopReason": None if reason == "error" else reason})
            case "tool/call":
                editor.session_of_call[event.data["id"]] = child.id
            case "tool/result":
                editor.session_of_call.pop(event.data["id"], None)
            case _ if content := prompt_of(event):
                if not titled:
                    titled = True
                    describe(title=first_line(typed_text(content)))
                ends = {"senderSessionId": parent.id, "recipientSessionId": child.id}
                message = {"messageId": f"m{event.seq}", "content": [text_block(typed_text(content))], **ends}
                send(child, {"sessionUpdate": "session_message", **message})

    describe(capabilities={"cancel": {}})
    Thread(ctx, child, capabilities, lambda update: send(child, update)).release()
    ctx.within(child.scope).on(APPENDED, follow)

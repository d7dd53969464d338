"""The client as the agent's user, and as the source of its buffers."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import anyio

from dsh_acp.seams.approval import Approval, Decision, Question
from dsh_acp.text.encoding import Json
from dsh_acp.text.excerpts import first_line
from dsh_acp.wire.acp.updates import approval_content, text_content
from dsh_acp.wire.jsonrpc import NOT_FOUND, Peer, RpcError
from dsh_acp.wire.params import capability

PATIENCE = 60  # seconds for an editor to serve or save a file


class Editor:
    def __init__(self, peer: Peer, capabilities: Json) -> None:
        self._peer, self._capabilities = peer, capabilities
        self.session_id = ""
        self.session_of_call: dict[str, str] = {}  # for the calls that are shown in a subagent's own session
        self.writable = capability(capabilities, "fs", "writeTextFile")

    async def read(self, path: str) -> str | None:
        try:
            match await self._file_request("fs/read_text_file", path=path):
                case {"content": str(text)}:
                    return text
            raise OSError("the editor's answer holds no text")
        except FileNotFoundError:
            return None

    async def write(self, path: str, text: str) -> None:
        await self._file_request("fs/write_text_file", path=path, content=text)

    async def approve(self, approval: Approval) -> Decision:
        call = {"toolCallId": approval.call_id, "title": approval.title, "kind": approval.kind, "status": "pending"}
        details = {"content": approval_content(approval), "locations": [{"path": path} for path in approval.paths]}
        options = [("once", "Allow", "allow_once"), ("rejected", "Reject", "reject_once")]
        if approval.always:
            options.insert(1, ("always", approval.always, "allow_always"))
        match await self._choose({**call, **details, "rawInput": approval.arguments}, options):
            case "once" | "always" | "cancelled" as decision:
                return decision
        return "rejected"

    async def ask(self, question: Question) -> str | None:
        if capability(self._capabilities, "elicitation", "form"):
            return await self._elicit(question)
        if not question.options:  # a permission request has no field for text
            return None
        options = [(f"option-{index}", option, "allow_once") for index, option in enumerate(question.options)]
        call = {
            "toolCallId": question.call_id,
            "title": first_line(question.text),
            "content": [text_content(question.text)],
        }
        chosen = await self._choose(call, [*options, ("skip", "None of these", "reject_once")])
        return next((name for option, name, _ in options if option == chosen), None)

    async def _elicit(self, question: Question) -> str | None:
        fields: Json = {"answer": {"type": "string", "title": "Answer"}}
        if question.options:
            fields["answer"]["enum"] = list(question.options)
            fields["other"] = {"type": "string", "title": "Or in your own words"}
        form = {"mode": "form", "message": question.text, "requestedSchema": {"type": "object", "properties": fields}}
        with suppress(RpcError):
            match await self._ask(question.call_id, "elicitation/create", toolCallId=question.call_id, **form):
                case {"action": "accept", "content": dict(content)}:
                    return "\n".join(str(content[name]) for name in fields if content.get(name)) or None
        return None

    async def _choose(self, call: Json, options: list[tuple[str, str, str]]) -> str | None:
        """The id of the option that was picked, `cancelled`, or None for any other answer."""
        offered = [{"optionId": option, "name": name, "kind": kind} for option, name, kind in options]
        with suppress(RpcError):
            match await self._ask(call["toolCallId"], "session/request_permission", toolCall=call, options=offered):
                case {"outcome": {"outcome": "cancelled"}}:
                    return "cancelled"
                case {"outcome": {"outcome": "selected", "optionId": chosen}}:
                    return next((option for option, _, _ in options if option == chosen), None)
        return None

    async def _file_request(self, method: str, **params: object) -> Any:
        with anyio.move_on_after(PATIENCE):
            try:
                return await self._peer.request(method, {"sessionId": self.session_id, **params})
            except RpcError as error:
                missing = error.code == NOT_FOUND or "ENOENT" in str(error) or "No such file" in str(error)
                raise (FileNotFoundError if missing else OSError)(f"the editor says: {error}") from None
        raise OSError(f"the editor did not answer within {PATIENCE} seconds")

    async def _ask(self, call_id: str, method: str, **params: object) -> Any:
        session_id = self.session_of_call.get(call_id, self.session_id)
        return await self._peer.request(method, {"sessionId": session_id, **params})

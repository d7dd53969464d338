"""The arguments of `dsh.prompt`, in any shape that an editor's key binding can produce."""

from __future__ import annotations

from typing import Any

from pygls.exceptions import JsonRpcInvalidParams
from pygls.uris import to_fs_path

from dsh_acp.session.content import Block, FileBlock, text_block
from dsh_acp.text.encoding import Json
from dsh_acp.text.lines import plain
from dsh_acp.wire.lsp.positions import Text

from .buffers import SyncedBuffers

KEYS = ("prompt", "text", "message", "uri", "textDocument", "range", "position")


def read_prompt(arguments: object, buffers: SyncedBuffers) -> list[Block]:
    words: list[str] = []
    uri = ""
    range = None
    pending: list[Any] = [arguments]
    while pending:
        match each := pending.pop(0):
            case str(text) if text.startswith("file://") and not uri and len(text.split()) == 1:
                uri = text
            case str(text):
                words.append(text)
            case {"start": _, "end": _}:
                range = each
            case {"line": _, "character": _}:
                range = {"start": each, "end": each}
            case dict():
                own = to_fs_path(each.get("uri") or "")
                pending[:0] = [each.get(key) for key in KEYS if key != "uri" or own]
            case list():
                pending[:0] = each
    if not (prompt := " ".join(words).strip()):
        raise JsonRpcInvalidParams('dsh.prompt needs a prompt, as in ["Add a docstring"] or [{"prompt": "..."}].')
    path = to_fs_path(uri)
    attached = [_file(uri, path, buffers.text(path), range)] if path else []
    return [text_block(prompt), *attached]


def _file(uri: str, path: str, text: Text | None, range: Json | None) -> FileBlock:
    """A selection is attached. A file or a cursor is only named, and the model reads what it needs."""
    block: FileBlock = {"type": "file", "uri": uri, "path": path}
    if text is None or range is None:
        return block
    start, end = text.span(range)
    block["lines"] = [text.position(offset)["line"] + 1 for offset in (start, max(start, end - 1))]
    return {**block, "text": plain(text.string[start:end]).removesuffix("\n")} if start < end else block

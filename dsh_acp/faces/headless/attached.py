"""Turns what `--file` names into content blocks."""

from __future__ import annotations

import base64
import os
from contextlib import suppress
from pathlib import Path

from dsh_acp.errors import UsageError
from dsh_acp.session.content import Block, FileBlock, ImageBlock
from dsh_acp.session.image_formats import image_type
from dsh_acp.text.lines import plain
from dsh_acp.workspace.mentions import MAX_IMAGE

MAX_TEXT = 4 * 2**20  # bytes, which are about a million tokens


def file_block(name: str, cwd: str) -> Block:
    """A folder, or a file that `read` gives better, such as a PDF, is only mentioned."""
    path = Path(os.path.normpath(os.path.join(cwd, os.path.expanduser(name))))
    mention = FileBlock(type="file", uri=path.as_uri(), path=str(path))
    try:
        if path.is_dir() or (path.suffix.lower() in (".pdf", ".ipynb") and path.is_file()):
            return mention
        with path.open("rb") as file:
            data = file.read(MAX_IMAGE + 1)
    except OSError as error:
        raise UsageError(f"--file: cannot read {name}: {error.strerror}.") from None
    return content_block(data, name, mention if path.is_file() else FileBlock(type="file", uri=name))


def content_block(data: bytes, name: str, place: FileBlock) -> Block:
    mime_type = image_type(data)
    limit = MAX_IMAGE if mime_type else MAX_TEXT
    if len(data) > limit:
        raise UsageError(f"--file: {name} is over {limit >> 20} MB. Attach a part, or name a file in the task.")
    if mime_type:
        return ImageBlock(type="image", mimeType=mime_type, data=base64.b64encode(data).decode())
    with suppress(UnicodeDecodeError):
        if b"\0" not in data:  # a piped log may hold a stray byte, but a file's text is taken as its true content
            return {**place, "text": plain(data.decode(errors="strict" if "path" in place else "replace"))}
    raise UsageError(f"--file: {name} is neither UTF-8 text nor an image. Convert it first.")

"""Shows a Jupyter notebook as cells, and turns an edit of their sources back into its JSON.

For an edit, the sources are joined into one text, with a marker line before each. There a marker is one private
character, so that ordinary text matches only inside the sources. A marker that the model quotes or writes is encoded
in the same way, which lets it add, delete and retype cells.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

from dsh_acp.errors import ToolError
from dsh_acp.text.encoding import Json, digest
from dsh_acp.text.excerpts import head_and_tail, without_escapes

KINDS = ("code", "markdown", "raw")
MAX_CELLS = 20_000
MAX_OUTPUT = 1500  # characters for each cell
HOW_TO_EDIT = (
    "Edit the sources as they are shown, without the outputs. A new line <cell new code> or <cell new markdown> "
    "starts a new cell. To delete a cell, remove its <cell> line and its source."
)
_FIRST_MARK = 0x100000  # a plane for private use
_MARK = "[\U00100000-\U0010fffd]"
_MARKER_LINE = r"(?m)^<cell (new|\d{1,5}) (code|markdown|raw)>$"


class Notebook:
    """Holds a parsed notebook, with the way in which its JSON was laid out."""

    def __init__(self, text: str, data: Json) -> None:
        self._text = text
        self._data = data
        self.cells: list[Json] = data["cells"]

    @classmethod
    def parse(cls, path: str, text: str) -> Notebook | None:
        """None for any other file, and for a broken notebook, which can then be repaired as text."""
        if not path.lower().endswith(".ipynb"):
            return None
        try:
            data = json.loads(text)
            cells = data["cells"]
            sound = all(cell["cell_type"] in KINDS and not re.search(_MARK, _joined(cell["source"])) for cell in cells)
        except (KeyError, TypeError, ValueError, RecursionError):
            return None
        return cls(text, data) if sound and isinstance(cells, list) and len(cells) <= MAX_CELLS else None

    def show_cell(self, number: int) -> str:
        cell = self.cells[number - 1]
        text = f"<cell {number} {cell['cell_type']}>\n{_source(cell)}"
        try:
            outputs = "\n".join(part.rstrip("\n") for output in cell.get("outputs", ()) for part in _shown(output))
        except (AttributeError, TypeError):
            outputs = "[malformed]"
        outputs = without_escapes(outputs)
        return f"{text}\n<output>\n{head_and_tail(outputs, MAX_OUTPUT)}\n</output>" if outputs else text

    def sources(self) -> str:
        """Join all sources into the text that an edit works on."""
        numbered = enumerate(self.cells, 1)
        return "".join(f"{_mark(number, cell['cell_type'])}\n{_source(cell)}\n" for number, cell in numbered)

    def encode_markers(self, text: str) -> str:
        def encode(found: re.Match[str]) -> str:
            number = 0 if found[1] == "new" else int(found[1])
            return _mark(number if number <= len(self.cells) else 0, found[2])

        return re.sub(_MARKER_LINE, encode, text)

    def decode_markers(self, text: str) -> str:
        def decode(found: re.Match[str]) -> str:
            number, kind = _unmark(found[0])
            return f"<cell {number or 'new'} {kind}>"

        return re.sub(_MARK, decode, text)

    def with_sources(self, edited: str) -> tuple[str, list[int]]:
        """Return the notebook's JSON for an edited `sources()`, and the numbers of the cells that differ."""
        above, *pieces = re.split(f"({_MARK})", edited)
        if above.strip():
            raise ToolError(
                "FS_BAD_EDIT", "This leaves text above the first cell. Put a line <cell new code> above it."
            )
        unused = dict(enumerate(self.cells, 1))
        cells: list[Json] = []
        changed = []
        for mark, body in zip(pieces[::2], pieces[1::2], strict=True):
            number, kind = _unmark(mark)
            old = unused.pop(number, None)
            source = body.removeprefix("\n").removesuffix("\n")
            cell = _updated(old or self._new_cell(len(cells)), kind, source)
            cells.append(cell)
            if cell != old:
                changed.append(len(cells))
        return self._dumped({**self._data, "cells": cells}), changed

    def _new_cell(self, place: int) -> Json:
        cell: Json = {"cell_type": "", "metadata": {}, "source": []}
        minor = self._data.get("nbformat_minor")
        if isinstance(minor, int) and minor >= 5:  # earlier formats allow no id
            cell["id"] = digest(f"{place} {self._text}")[:12]  # the same in the approval and in the file
        return cell

    def _dumped(self, data: Json) -> str:
        """Write JSON as this file had it, so that its diff shows only the edit."""
        indent = re.match(r'\s*\{\n([ \t]*)"', self._text)
        compact = not indent and '": ' not in self._text[:100]
        text = json.dumps(
            data,
            indent=indent[1] if indent else None,
            separators=(",", ":") if compact else None,
            ensure_ascii=self._text.isascii() and re.search(r"(?<!\\)\\u(?!00[0-7])", self._text) is not None,
        )
        return text + self._text[len(self._text.rstrip()) :]


def _updated(cell: Json, kind: str, source: str) -> Json:
    cell = dict(cell)
    if source != _source(cell):
        cell["source"] = source if isinstance(cell["source"], str) else re.findall(r"[^\n]*\n|[^\n]+", source)
    if kind == cell["cell_type"]:
        return cell
    cell["cell_type"] = kind
    if kind == "code":
        cell.pop("attachments", None)
        cell |= {"execution_count": None, "outputs": []}
    else:
        cell.pop("execution_count", None)
        cell.pop("outputs", None)
    return dict(sorted(cell.items()))


def _shown(output: Json) -> Iterator[str]:
    if "text" in output:
        yield _joined(output["text"])
    if "ename" in output:
        yield "\n".join(output.get("traceback", ())) or f"{output['ename']}: {output.get('evalue', '')}"
    data = output.get("data", {})
    if "text/plain" in data:
        yield _joined(data["text/plain"])
    for kind in data:
        if kind.startswith("image/") or "text/plain" not in data:
            yield f"[{kind}, not shown]"


def _source(cell: Json) -> str:
    return _joined(cell["source"]).replace("\r\n", "\n")


def _joined(text: str | list[str]) -> str:
    return text if isinstance(text, str) else "".join(text)


def _mark(number: int, kind: str) -> str:
    return chr(_FIRST_MARK + number * len(KINDS) + KINDS.index(kind))


def _unmark(mark: str) -> tuple[int, str]:
    number, kind = divmod(ord(mark) - _FIRST_MARK, len(KINDS))
    return number, KINDS[kind]

"""What a server found, as lines for the model. Lines and columns count from 1, and columns count characters."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from dsh_acp.text.encoding import Json
from dsh_acp.text.excerpts import first_line, head_and_tail

if TYPE_CHECKING:
    from dsh_acp.wire.lsp.positions import Text

SEVERITIES = {1: "error", 2: "warning", 3: "information", 4: "hint"}


def severity(diagnostic: Json) -> int:
    return int(diagnostic.get("severity") or 1)


def diagnostic_line(name: str, text: Text, diagnostic: Json) -> str:
    start = diagnostic["range"]["start"]
    code = f" [{diagnostic['code']}]" if diagnostic.get("code") else ""
    message = head_and_tail(" ".join(diagnostic["message"].split()), 600)
    return f"{name}:{start['line'] + 1}:{text.column(start) + 1}: {SEVERITIES[severity(diagnostic)]}: {message}{code}"


def location_line(name: str, text: Text | None, start: Json) -> str:
    if text is None:
        return f"{name}:{start['line'] + 1}"
    return f"{name}:{start['line'] + 1}:{text.column(start) + 1}: {first_line(text.line(start['line']), 200)}"


def symbol_name(symbol: Json) -> str:
    from lsprotocol.types import SymbolKind

    kind = next((each.name.lower() for each in SymbolKind if each == symbol.get("kind")), "symbol")
    return f"{kind} {symbol['name']}"


def outline(symbols: Sequence[Json], depth: int = 0) -> Iterator[str]:
    for symbol in symbols:
        range = symbol.get("range") or symbol["location"]["range"]
        yield f"{'  ' * depth}{symbol_name(symbol)}, lines {range['start']['line'] + 1}-{range['end']['line'] + 1}"
        yield from outline(symbol.get("children") or (), depth + 1)


def hover_text(contents: Any) -> str:
    if isinstance(contents, list):
        return "\n\n".join(map(hover_text, contents)).strip()
    return str(contents["value"] if isinstance(contents, dict) else contents or "").strip()


def listed(lines: Sequence[str], limit: int, total: int | None = None) -> str:
    more = (len(lines) if total is None else total) - limit
    note = [f"[{more} more are left out.]"] if more > 0 else []
    return "\n".join([*lines[:limit], *note])

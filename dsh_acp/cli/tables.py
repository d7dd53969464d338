"""Plain tables for a terminal."""

from collections.abc import Iterator

from dsh_acp.text.excerpts import harmless


def print_table(heads: list[str], rows: list[list[str]], left: int = 1) -> None:
    print("\n".join(table_lines(heads, rows, left)))


def table_lines(heads: list[str], rows: list[list[str]], left: int = 1) -> Iterator[str]:
    """Lay out a table. The first `left` columns hold text, and the others hold numbers."""
    lines = [[harmless(cell) for cell in row] for row in (heads, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = [cell.ljust(widths[at]) if at < left else cell.rjust(widths[at]) for at, cell in enumerate(line)]
        yield "  ".join(cells).rstrip()

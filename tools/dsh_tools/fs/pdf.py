"""Reads the text of a PDF, page by page."""

from __future__ import annotations

import io
import logging
import re

import anyio

from dsh_acp.errors import ToolError
from dsh_acp.seams.documents import Location
from dsh_acp.seams.fs import Fs, Stat
from dsh_acp.text.excerpts import first_line

from .paging import MAX_BLOCK, fitted

MAX_BYTES = 100 * 2**20
MAX_PAGES = 20  # in one result
TIMEOUT = 30  # seconds
NO_TEXT = "(This page has no text. It may be a scan or a picture.)"


async def is_pdf(fs: Fs, place: Location, pages: str) -> bool:
    """A file with another name, such as a download, counts once the model asks for its pages."""
    return bool(pages or place.path.lower().endswith(".pdf")) and b"%PDF-" in await fs.read(place.real, 0, 1024)


async def read_pdf(fs: Fs, place: Location, stat: Stat, pages: str) -> str:
    if stat.size > MAX_BYTES:
        raise ToolError("FS_TOO_LARGE", f"{place.path} is over {MAX_BYTES >> 20} MB. Use a command, such as pdftotext.")
    data = await fs.read(place.real)
    with anyio.move_on_after(TIMEOUT):
        return await anyio.to_thread.run_sync(_extract, data, pages, abandon_on_cancel=True)
    raise ToolError("FS_BAD_PDF", f"These pages were not read within {TIMEOUT} seconds. Ask for fewer.")


def _extract(data: bytes, pages: str) -> str:
    import pypdf

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # it warns of each flaw that it gets round
    try:
        reader = pypdf.PdfReader(io.BytesIO(data))
        total = len(reader.pages)
        wanted = _page_numbers(pages, total)
        texts = (
            f"<page {number} of {total}>\n{reader.pages[number - 1].extract_text().strip() or NO_TEXT}"
            for number in wanted[:MAX_PAGES]
        )
        shown, _ = fitted(texts, MAX_BLOCK)
    except ToolError:
        raise
    except pypdf.errors.FileNotDecryptedError:
        raise ToolError("FS_BAD_PDF", "This PDF needs a password. Ask the user for a copy without one.") from None
    except Exception as error:  # a damaged file can make the parser raise anything
        raise ToolError("FS_BAD_PDF", f"This PDF is damaged: {first_line(str(error))}. Tell the user.") from None
    if rest := wanted[len(shown) :]:
        shown.append(f'(Go on with pages="{rest[0]}-{rest[-1]}".)')
    return "\n\n".join(shown).encode(errors="replace").decode()


def _page_numbers(pages: str, total: int) -> list[int]:
    numbers: set[int] = set()
    for part in "".join(pages.split()).split(","):
        found = re.fullmatch(r"(\d{1,9})([-–](\d{1,9})?)?", part)
        if not found:
            raise ToolError("FS_BAD_PAGES", 'Write pages as "3", "2-4", "5-" or "1,7-9".')
        first = int(found[1])
        last = int(found[3] or total) if found[2] else first
        if not 1 <= first <= min(last, total):
            raise ToolError("FS_BAD_PAGES", f"There are no pages {part}. This PDF has pages 1-{total}.")
        numbers.update(range(first, min(last, total) + 1))
    return sorted(numbers)

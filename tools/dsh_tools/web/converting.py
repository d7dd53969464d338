"""Turns a page of HTML into Markdown."""

from __future__ import annotations

import re
from urllib.parse import urljoin

from bs4 import BeautifulSoup, Tag
from markdownify import MarkdownConverter

LIST_PART = 50  # items


def to_markdown(url: str, html: bytes, charset: str | None) -> str:
    page = BeautifulSoup(html, "html.parser", from_encoding=charset)
    for unseen in page(["script", "style", "noscript", "svg", "template"]):
        unseen.extract()
    for numbered in page("ol"):
        _split_list(page, numbered)
    try:
        for link in page("a", href=True):
            link["href"] = urljoin(url, str(link["href"]))
        return MarkdownConverter(heading_style="ATX", strip=["img"]).convert_soup(page)
    except (RecursionError, ValueError):
        return page.get_text("\n")


def _split_list(page: BeautifulSoup, numbered: Tag) -> None:
    """Make several lists of a long one, since markdownify numbers an item by counting all before it."""
    items = numbered("li", recursive=False)
    if len(items) <= LIST_PART:
        return
    written = str(numbered.get("start"))
    first = int(written) if re.fullmatch(r"[0-9]{1,9}", written) else 1
    children = [child.extract() for child in list(numbered.contents)]
    part = numbered
    count = 0
    for child in children:
        if count < len(items) and child is items[count]:
            if count and count % LIST_PART == 0:
                following = page.new_tag("ol", start=str(first + count))
                part.insert_after(following)
                part = following
            count += 1
        part.append(child)

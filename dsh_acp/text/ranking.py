"""Ranks short texts by the words of a query."""

from __future__ import annotations

import math
from collections.abc import Sequence

MAX_WORDS = 30


def query_words(query: str) -> list[str]:
    """Split a query at spaces, without the punctuation around each word."""
    words = (word.strip("\"'`,;:?!.()") for word in query.casefold().split())
    return list(dict.fromkeys(filter(None, words)))[:MAX_WORDS]


def scores(words: Sequence[str], texts: Sequence[str]) -> list[float]:
    """Score each text by the words that it holds, in any letter case. A rare word counts more, and none gives 0."""
    totals = [0.0] * len(texts)
    folded = [text.casefold() for text in texts]
    for word in words:
        holders = [index for index, text in enumerate(folded) if word in text]
        for index in holders:
            totals[index] += math.log(1 + len(texts) / len(holders))
    return totals

"""Line diffs and three-way merges. Lines end at LF and nowhere else."""

from __future__ import annotations

import bisect
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

SMALL = 100_000_000  # pairs of lines for which the longest common subsequence is found: it takes a bit for each


class Hunk(NamedTuple):
    """The old lines `[start:end]` become `lines`."""

    start: int
    end: int
    lines: list[str]


def hunks(old: Sequence[str], new: Sequence[str]) -> list[Hunk]:
    return [Hunk(a, b, list(new[c:d])) for a, b, c, d in _differences(old, new, 0, len(old), 0, len(new), depth=3)]


def patched(lines: list[str], changes: Sequence[Hunk]) -> list[str]:
    result, at = [], 0
    for start, end, replacement in changes:
        result += lines[at:start] + replacement
        at = end
    return result + lines[at:]


def merge(base: str, ours: str, theirs: str) -> str | None:
    """Both changes to `base`, or None if they touch the same lines."""
    if theirs in (base, ours):
        return ours
    lines = base.split("\n")
    both = sorted(hunks(lines, ours.split("\n")) + hunks(lines, theirs.split("\n")))
    changes = [hunk for hunk, _ in itertools.groupby(both)]  # what both sides did counts once
    for first, second in itertools.pairwise(changes):
        if second.start < first.end or (first.start, first.end) == (second.start, second.end):
            return None
    return "\n".join(patched(lines, changes))


def unified(old: Sequence[str], changes: Sequence[Hunk], first_line: int = 1, context: int = 2) -> str:
    """The body of a unified diff."""
    groups: list[list[Hunk]] = []
    for hunk in changes:
        if groups and hunk.start - groups[-1][-1].end <= 2 * context:
            groups[-1].append(hunk)
        else:
            groups.append([hunk])
    shown, shift = [], 0
    for group in groups:
        top = at = max(group[0].start - context, 0)
        bottom, body = min(group[-1].end + context, len(old)), []
        for start, end, lines in [*group, Hunk(bottom, bottom, [])]:
            body += [" " + line for line in old[at:start]] + ["-" + line for line in old[start:end]]
            body += ["+" + line for line in lines]
            at = end
        growth = sum(len(hunk.lines) - (hunk.end - hunk.start) for hunk in group)
        size = bottom - top
        shown += [f"@@ -{top + first_line},{size} +{top + first_line + shift},{size + growth} @@", *body]
        shift += growth
    return "\n".join(shown)


def diff_text(old: str, new: str) -> str:
    before, after = old.split("\n"), new.split("\n")
    if not before[-1] and not after[-1]:  # what follows the final newline is no line
        before, after = before[:-1], after[:-1]
    return unified(before, hunks(before, after))


def _differences(
    old: Sequence[str], new: Sequence[str], a: int, b: int, c: int, d: int, depth: int
) -> Iterator[tuple[int, int, int, int]]:
    """The ranges in which `old[a:b]` and `new[c:d]` differ."""
    while a < b and c < d and old[a] == new[c]:
        a, c = a + 1, c + 1
    while a < b and c < d and old[b - 1] == new[d - 1]:
        b, d = b - 1, d - 1
    if a == b or c == d or b - a == d - c == 1:
        yield from [(a, b, c, d)] if a < b or c < d else []
    elif (b - a) * (d - c) > SMALL and depth and (anchors := _anchors(old, new, a, b, c, d)):
        for (i, k), (j, m) in itertools.pairwise([(a - 1, c - 1), *anchors, (b, d)]):
            if j - i > 1 or m - k > 1:
                yield from _differences(old, new, i + 1, j, k + 1, m, depth - 1)
    elif set(old[a:b]).isdisjoint(new[c:d]):
        yield a, b, c, d
    else:
        yield from ((a + i, a + j, c + k, c + m) for i, j, k, m in _aligned(old[a:b], new[c:d]))


def _aligned(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[int, int, int, int]]:
    from rapidfuzz.distance import Indel, Levenshtein

    numbers: dict[str, int] = {}  # rapidfuzz would take lines with the same hash as equal
    first, second = ([numbers.setdefault(line, len(numbers)) for line in lines] for lines in (old, new))
    if len(old) * len(new) <= SMALL:
        opcodes = Indel.opcodes(first, second)
    else:  # this one needs little memory, and little time where few lines differ
        opcodes = Levenshtein.opcodes(first, second, score_hint=64)
    for equal, group in itertools.groupby(opcodes, lambda opcode: opcode.tag == "equal"):
        run = list(group)
        if not equal:
            yield run[0].src_start, run[-1].src_end, run[0].dest_start, run[-1].dest_end


def _anchors(old: Sequence[str], new: Sequence[str], a: int, b: int, c: int, d: int) -> list[tuple[int, int]]:
    """The longest run, in order on both sides, of lines that each side has exactly once."""
    in_old, in_new = Counter(old[a:b]), Counter(new[c:d])
    places = {new[k]: k for k in range(c, d) if in_new[new[k]] == 1 == in_old[new[k]]}
    pairs = [(i, places[old[i]]) for i in range(a, b) if old[i] in places]
    ends: list[int] = []  # for each length, the pair that ends the best run of that length
    previous = []
    for index, (_, place) in enumerate(pairs):
        length = bisect.bisect(ends, place, key=lambda end: pairs[end][1])
        previous.append(ends[length - 1] if length else -1)
        ends[length : length + 1] = [index]
    run, index = [], ends[-1] if ends else -1
    while index >= 0:
        run.append(pairs[index])
        index = previous[index]
    return run[::-1]

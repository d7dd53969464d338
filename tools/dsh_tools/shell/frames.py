"""Drops the frames of a progress bar that a terminal would have drawn over."""

from __future__ import annotations

import re
from itertools import pairwise

_OVERDRAWN = rb"\r(?!\r*\n)"
_PROGRESS = rb"\d ?%|\d ?/ ?\d|[=#]{3}|\xe2[\x94-\x96\xa0-\xa3]"  # the last are the glyphs of bars and spinners
_ALARM = rb"(?i)warn|error|fail|fatal"


def last_frames(output: bytes) -> bytes:
    """Other text between carriage returns stays, since it may be a file whose lines end so."""
    if not re.search(_OVERDRAWN, output):
        return output
    return b"\n".join(_collapsed(line) if b"\r" in line[:-1] else line for line in output.split(b"\n"))


def _collapsed(line: bytes) -> bytes:
    frames = [frame for frame in line.split(b"\r") if frame.strip()]
    kept = [frame for frame, following in pairwise(frames) if not _is_redrawn(frame, following)]
    open_frame = line.rpartition(b"\r")[2]
    end = b"" if open_frame.strip() else b"\r" + open_frame
    return b"\r".join([*kept, *frames[-1:]]) + end


def _is_redrawn(frame: bytes, following: bytes) -> bool:
    if _letters(frame) == _letters(following):
        return True
    return bool(re.search(_PROGRESS, frame)) and not re.search(_ALARM, frame)


def _letters(frame: bytes) -> bytes:
    return re.sub(rb"[\x00-@\[-`{-\x7f]+", b"", frame)

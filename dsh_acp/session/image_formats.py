"""Says which images a model can be sent."""

from __future__ import annotations

import re

SENDABLE_BYTES = 3_750_000  # which are 5 MB in base64: the least that a server takes
SCALABLE_BYTES = 50 * 2**20
SCALED_SIDE = 2000  # pixels
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
IMAGE_STARTS = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
}
IMAGE_TYPES = tuple(IMAGE_STARTS)


def decoded_size(data: str) -> int:
    """Return about how many bytes some base64 stands for."""
    return len(data) * 3 // 4


def image_type(data: bytes) -> str | None:
    """Return the media type that the content shows, if it is an image's. Servers refuse a wrong one."""
    return next((kind for kind, start in IMAGE_STARTS.items() if re.match(start, data)), None)

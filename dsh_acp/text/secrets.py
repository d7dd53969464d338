"""Masks secrets in text that is about to be shown, logged or sent to a model."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

MASK = "***"
MIN_SECRET_LENGTH = 8
SECRET_KEY = r"(?i)(key|token|secret|password|passwd|authorization|credentials?|dsn|headers|^env)$"
SECRET_TEXT = r"(?i)(?<=://)[^/\s]+(?=@)|(?:(?<=password=)|(?<=token=)|(?<=key=)|(?<=bearer ))[^\s&]+|\bsk-[\w-]{8,}"


def masked(text: str, secrets: Iterable[str | None], mask: str = MASK) -> str:
    """Replace each of the secrets with `mask`. Mask a text before you cut it, or half of a secret may stay."""
    return masked_as(text, {secret: mask for secret in secrets if secret})


def masked_as(text: str, masks: Mapping[str, str]) -> str:
    """Replace each secret with its own mask.

    A short secret counts only as a whole word: local servers take any key, and `x` is a part of many words.
    """
    patterns = [
        re.escape(secret) if len(secret) >= MIN_SECRET_LENGTH else rf"(?<!\w){re.escape(secret)}(?!\w)"
        for secret in sorted(masks, key=len, reverse=True)
    ]
    return re.sub("|".join(patterns), lambda found: masks[found[0]], text) if patterns else text


def possible_secrets(values: Iterable[object]) -> set[str]:
    """Pick the words that are long enough to be keys from settings such as a server's `env` or `headers`."""
    return {word for value in values for word in str(value).split() if len(word) >= MIN_SECRET_LENGTH}


def masked_config(value: object, under_secret_key: bool = False) -> Any:
    """Copy configuration without the values that look secret, by their key or by their form."""
    if isinstance(value, dict):
        return {
            key: masked_config(item, under_secret_key or bool(re.search(SECRET_KEY, str(key))))
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [masked_config(item, under_secret_key) for item in value]
    if under_secret_key:
        return MASK
    return re.sub(SECRET_TEXT, MASK, value) if isinstance(value, str) else value

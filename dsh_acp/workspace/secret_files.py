"""Files that are not sent to a model unasked: `.env` files and private keys."""

import posixpath
import re

HEAD = 1024  # bytes that `starts_private_key` needs

_NAME = r"""(?ix)
    (?! .* \.(example|sample|template|dist|pub) $ )
    ( \.env ([._-].*)? | \.envrc | .*\.env
    | id_(rsa|dsa|ecdsa|ed25519) (_sk)? | .*\.(pem|key|p8|p12|pfx|ppk|jks|keystore)
    | credentials\.json | \.netrc | \.git-credentials )
"""


def has_secret_name(path: str) -> bool:
    return re.fullmatch(_NAME, posixpath.basename(path)) is not None


def starts_private_key(head: bytes) -> bool:
    """A key can have any name, such as `deploy`."""
    return re.search(rb"(?m)^(\xef\xbb\xbf)?-----BEGIN [A-Z0-9 ]*PRIVATE KEY", head[:HEAD]) is not None

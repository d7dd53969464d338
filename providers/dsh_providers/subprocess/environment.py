"""Tells the variables that hold keys or tokens from those that a command needs."""

import re

_SECRET_NAME = r"""(?ix)
    (KEYS?|TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|COOKIE) \d* (?![a-z])
    | (?<![a-z]) (AUTH|AUTHORIZATION|BEARER|JWT|PAT|PASS|CREDS|DSN) (?![a-z])
    | _PWD$ | ^OP_SESSION | WEBHOOK_URL
"""
_HARMLESS_NAME = r"SSH_AUTH_SOCK|GIT_CONFIG_KEY_\d+|COREPACK_INTEGRITY_KEYS"
# The prefixes of well-known issuers, for a key under a name that gives nothing away.
_SECRET_VALUE = (
    r"(sk-|sk_live_|gsk_|xai-|hf_|gh[pousr]_|github_pat_|glpat-|xox[abp]-|AIza)[\w-]{12,}$|-----BEGIN .*PRIVATE"
)


def looks_secret(name: str, value: str) -> bool:
    named = re.search(_SECRET_NAME, name) and not re.fullmatch(_HARMLESS_NAME, name)
    return bool(named or re.match(_SECRET_VALUE, value))

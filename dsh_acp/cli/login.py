"""`dsh login`: asks for an API key, tries it on the server, and stores it."""

from __future__ import annotations

import argparse
import getpass
import os
import signal
import sys

from dsh_acp.agent.models import MODELS
from dsh_acp.credentials import is_sendable, store_key, stored_keys
from dsh_acp.errors import DshError, UsageError
from dsh_acp.home import HOME
from dsh_acp.kernel import Context
from dsh_acp.seams.llm import KeyedProvider

MAX_KEY = 16_384  # characters; a token that a gateway signs may have a few thousand


async def run(ctx: Context, arguments: list[str]) -> int:
    models, home = ctx.get(MODELS), ctx.get(HOME)
    providers = {each.name: each for each in (models.all() if models else ()) if isinstance(each, KeyedProvider)}
    if not (providers and home):
        raise UsageError("No model provider that takes a key is enabled. Enable a row such as llm-deepseek.")
    parser = argparse.ArgumentParser("dsh login", description="Store an API key. In a pipe, it is read from stdin.")
    parser.add_argument("provider", nargs="?", help=", ".join(providers))
    parser.add_argument("--no-check", action="store_true", help="store the key without trying it on the server")
    options, extra = parser.parse_known_args(arguments)
    if extra:  # argparse would print them, and one may be a key
        raise UsageError("Usage: dsh login [PROVIDER] [--no-check]. The key is asked for, or read from stdin.")
    stored_keys(home)  # a damaged file is reported before the user has looked for a key

    # The event loop would only see a Ctrl-C once the line is read.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        provider = _find(providers, options.provider or _choose(list(providers)))
        key = _read_key(provider)
    except (KeyboardInterrupt, EOFError):
        print("\nNothing was stored.", file=sys.stderr)
        return 130
    finally:
        signal.signal(signal.SIGINT, handler)

    try:
        checked = not options.no_check and await provider.check(key)
    except DshError as error:
        raise DshError(f"{error}\nThe key was not stored. With --no-check it is stored without a try.") from None
    path = store_key(home, provider.key_variable, key)
    verdict = f"{provider.server()} accepts it." if checked else "It was not tried on the server."
    print(f"The key for {provider.name} is stored in {path}. {verdict}")
    if os.environ.get(provider.key_variable, "").strip() not in ("", key):
        print(f"{provider.key_variable} is set to another key, which comes first. Unset it to use the stored one.")
    if not provider.models():
        print(f"{provider.name} has no default model. Set DSH_MODEL={provider.name}/<model>.")
    return 0


def _choose(names: list[str]) -> str:
    named = os.environ.get("DSH_MODEL", "").strip().partition("/")[0]
    default = named if named in names else names[0]
    if len(names) == 1 or not sys.stdin.isatty():
        return default
    numbered = {str(number): name for number, name in enumerate(names, 1)}
    for number, name in numbered.items():
        print(f"  {number}. {name}")
    answer = input(f"Provider [{default}]: ").strip()
    return numbered.get(answer, answer or default)


def _find(providers: dict[str, KeyedProvider], wanted: str) -> KeyedProvider:
    """By its name, or by a start that fits one name alone, such as `deepseek`."""
    found = [name for name in providers if name == wanted] or [
        name for name in providers if name.lower().startswith(wanted.lower())
    ]
    if len(found) != 1:
        raise UsageError(f"That names no provider. Choose one of: {', '.join(providers)}.")
    return providers[found[0]]


def _read_key(provider: KeyedProvider) -> str:
    if sys.stdin.isatty():
        key = getpass.getpass(f"API key for {provider.name} at {provider.server()} (hidden): ").strip()
    else:
        key = sys.stdin.buffer.readline(2 * MAX_KEY).decode("utf-8-sig", "replace").strip()
    if not key:
        raise UsageError("No key was given, so nothing was stored.")
    if len(key) > MAX_KEY or not is_sendable(key) or set(key) & set(" '\""):
        raise UsageError(f"That is no key: one has up to {MAX_KEY:,} ASCII characters, and no spaces or quotes.")
    return key

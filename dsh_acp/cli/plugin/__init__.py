"""`dsh plugin`: manages the plugins of the profile that --profile names (by default acp)."""

from __future__ import annotations

import argparse
import os
import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import yaml

from dsh_acp.errors import UsageError
from dsh_acp.home import write_private
from dsh_acp.profiles.added import MANIFEST, PACKAGES, Added, read_added
from dsh_acp.profiles.loader import boot
from dsh_acp.profiles.profile import Profile

from .installing import install, normalised


async def run(profile: Profile, arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="dsh plugin", description=__doc__)
    actions = parser.add_subparsers(dest="action", required=True)
    adding = actions.add_parser("add", help="add or upgrade one; a failure changes nothing")
    adding.add_argument("source", help="a .py file, a project's folder, a wheel, a package's name or a git URL")
    actions.add_parser("remove", help="remove one").add_argument("source", help="a row's id, or what add took")
    actions.add_parser("list", help="list the rows that are not built in")
    options = parser.parse_args(arguments)
    if options.action == "list":
        _list(profile)
    else:
        path = os.path.expanduser(options.source)
        source = os.path.abspath(path) if os.path.exists(path) or path.lower().endswith(".py") else options.source
        await (_add if options.action == "add" else _remove)(profile, source)
    return 0


def _list(profile: Profile) -> None:
    built_in = {row.id for row in profile._replace(added=()).compose(with_layers=False)}
    rows = [row for row in profile.compose() if row.id not in built_in]
    for row in rows:
        state = "  (disabled)" if row.disabled else ""
        print(f"{row.id}  {row.name}{state}")
    if not rows:
        print(f"The profile {profile.name} has no added plugins.", file=sys.stderr)


async def _add(profile: Profile, source: str) -> None:
    profile.bundles()  # an unknown profile is refused before anything is made for it
    before = read_added(profile.folder)
    try:
        if source.lower().endswith(".py"):
            new = Added(normalised(Path(source).stem), source)
        else:
            new = install(source, profile.folder / PACKAGES)
        if other := next((each for each in before if each.name == new.name and each.source != source), None):
            print(f"This replaces {other.source}.", file=sys.stderr)
        after = [new if each.name == new.name else each for each in before]
        if new not in after:
            after.append(new)
        async with boot(profile._replace(added=after)):
            pass  # it starts
        _store(profile, after)
    finally:
        _sweep(profile)
    print(f"Added {', '.join(_row_ids(profile, new)) or new.name} to the profile {profile.name}.")


async def _remove(profile: Profile, source: str) -> None:
    before = read_added(profile.folder)
    name = normalised(os.path.basename(source))
    gone = [each for each in before if each.source == _without_secret(source) or each.name == name]
    gone = gone or [
        each for each in before if each.source == os.path.abspath(source) or name in _row_ids(profile, each)
    ]
    if not gone:
        known = ", ".join(each.name for each in before) or "none"
        raise UsageError(
            f"`dsh plugin add` has added no {source} to the profile {profile.name}. It has added: {known}."
        )
    _store(profile, [each for each in before if each is not gone[0]])
    _sweep(profile)
    print(f"Removed {gone[0].name} from the profile {profile.name}.")
    try:
        profile.compose()
    except UsageError as error:
        print(f"dsh: The profile will not start until this is mended: {error}", file=sys.stderr)


def _row_ids(profile: Profile, added: Added) -> list[str]:
    """Return the rows that it inserts."""
    with suppress(UsageError):
        rows = {row.id: row for row in profile._replace(added=()).compose(with_layers=False)}
        known = len(rows)
        added.insert_into(rows, profile.folder)
        return list(rows)[known:]
    return []


def _store(profile: Profile, added: list[Added]) -> None:
    entries = [{**each._asdict(), "source": _without_secret(each.source), "bundles": [*each.bundles]} for each in added]
    profile.folder.mkdir(parents=True, exist_ok=True)
    text = "# Written by `dsh plugin`.\n" + yaml.safe_dump(entries, sort_keys=False, allow_unicode=True)
    write_private(profile.folder / MANIFEST, text.encode())


def _without_secret(source: str) -> str:
    return re.sub(r"(?<=https://)[^/]+@", "", source)


def _sweep(profile: Profile) -> None:
    """Remove the installed folders that the manifest does not name, and the folders that leaves empty."""
    packages = profile.folder / PACKAGES
    wanted = {each.folder for each in read_added(profile.folder)}
    for folder in packages.glob("*"):
        if folder.name not in wanted:
            shutil.rmtree(folder, ignore_errors=True)
    for folder in (packages, profile.folder, profile.folder.parent):
        with suppress(OSError):
            folder.rmdir()

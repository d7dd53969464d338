"""Packs the running dsh and a variant's patches, so that a container gets exactly what is installed here."""

from __future__ import annotations

import io
import re
import tarfile
from importlib import metadata, resources
from pathlib import Path

from dsh_acp.profiles.profile import Profile
from dsh_acp.text.encoding import Json, to_json

ROOT = "/opt/dsh"  # where for_harbor/agent.py unpacks it
PACKAGES = ("dsh_acp", "dsh_providers", "dsh_tools")


def write_bundle(path: Path, profile: Profile, model: str) -> None:
    with tarfile.open(path, "w:gz", dereference=True) as bundle:

        def add(name: str, data: bytes) -> None:
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            bundle.addfile(entry, io.BytesIO(data))

        for package in PACKAGES:
            bundle.add(str(resources.files(package)), f"lib/{package}", filter=_without_caches)
        patch, plugin_files = _flattened(profile)
        for name, source in plugin_files.items():
            bundle.add(source, name)
        pin = {"id": "model-pin", "name": "dsh_acp.plugins.guards.model_pin", "config": {"model": model}}
        add("patch.yml", to_json([*patch, {"insert": [pin]}]))
        add("requirements.txt", "\n".join(_requirements()).encode())


def _without_caches(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
    return None if Path(entry.name).name == "__pycache__" else entry


def _flattened(profile: Profile) -> tuple[list[Json], dict[str, str]]:
    """Make one patch of all layers. Also returns the plugins that are files, by their names in the bundle."""
    shipped = {row.id: row for row in profile.compose(with_layers=False)}
    patch: list[Json] = []
    plugin_files = {}
    for rank, row in enumerate(profile.compose()):
        if row == shipped.get(row.id):
            continue
        entry = {"id": row.id, "name": row.name, "config": row.config, "disabled": row.disabled}
        if row.is_file and not row.disabled:
            name = f"plugins/{rank}/{Path(row.name).name}"
            plugin_files[name] = row.name
            entry["name"] = f"{ROOT}/{name}"
        patch.append(entry if row.id in shipped else {"insert": [entry]})
    return patch, plugin_files


def _requirements() -> list[str]:
    """Pin what dsh needs to the versions that are installed here. Installed extras count, except that for tests."""
    pins = set()
    for requirement in metadata.requires("dsh-acp") or ():
        found = re.match(r"([\w.-]+)(\[[^\]]*\])?", requirement)
        if found and not re.search(r"extra == .dev.", requirement):
            try:
                pins.add(f"{found[0]}=={metadata.version(found[1])}")
            except metadata.PackageNotFoundError:
                continue
    return sorted(pins)

"""Packs the VS Code extension. It needs no build, and a .vsix is a zip file with a manifest."""

from __future__ import annotations

import hashlib
import json
import zipfile
from pathlib import Path
from xml.sax.saxutils import escape

from dsh_acp.shipped import shipped

MANIFEST = """<?xml version="1.0" encoding="utf-8"?>
<PackageManifest Version="2.0.0" xmlns="http://schemas.microsoft.com/developer/vsx-schema/2011">
  <Metadata>
    <Identity Language="en-US" Id="{name}" Version="{version}" Publisher="{publisher}"/>
    <DisplayName>{displayName}</DisplayName>
    <Description>{description}</Description>
  </Metadata>
  <Installation><InstallationTarget Id="Microsoft.VisualStudio.Code"/></Installation>
  <Assets><Asset Type="Microsoft.VisualStudio.Code.Manifest" Path="extension/package.json"/></Assets>
</PackageManifest>
"""


def pack(target: Path) -> None:
    files = _files()
    package = json.loads(files["package.json"])
    texts = {name: escape(value) for name, value in package.items() if isinstance(value, str)}
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("extension.vsixmanifest", MANIFEST.format_map(texts))
        for name, content in files.items():
            archive.writestr(f"extension/{name}", content)


def digest() -> str:
    return hashlib.sha256(repr(sorted(_files().items())).encode()).hexdigest()


def _files() -> dict[str, bytes]:
    """Read the extension's own files, and under `ui/` those of the view that it shares with the browser."""
    return {
        prefix + path.relative_to(folder).as_posix(): path.read_bytes()
        for prefix, folder in (("", shipped("vscode")), ("ui/", shipped("ui")))
        for path in folder.rglob("*")
        if path.is_file()
    }

"""Declares how a plugin adds to the page of `dsh web`."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from dsh_acp.kernel import Key, Registry
from dsh_acp.text.encoding import Json


class WebPlugin(NamedTuple):
    """Adds a script to the page, and routes for it to call.

    The script is an ES module whose default export gets the page's API. It and `assets` are served to anyone, from
    `/plugins/NAME/`. A route takes and returns JSON at `POST /api/NAME/ROUTE`, and needs the token.
    """

    name: str
    script: Path | None = None
    routes: Mapping[str, Callable[[Json], Awaitable[object]]] = {}
    assets: tuple[Path, ...] = ()  # modules that the script imports, and style sheets, which the page loads


WEB_PLUGINS = Key[Registry[WebPlugin]]("web-plugins", "What plugins add to the page of `dsh web`.")

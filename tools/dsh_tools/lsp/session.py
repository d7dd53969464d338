"""What is said with a running language server: the texts that it has been shown, and what it finds in them."""

from __future__ import annotations

import itertools
import posixpath
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import anyio
from lsprotocol import types
from lsprotocol.types import LSPErrorCodes
from pygls.exceptions import JsonRpcException
from pygls.uris import to_fs_path

from dsh_acp.agent.agent import Agent
from dsh_acp.errors import ToolError
from dsh_acp.kernel import Signal
from dsh_acp.seams.documents import Documents, Location
from dsh_acp.text.encoding import Json, lookup
from dsh_acp.wire.lsp.connection import Connection
from dsh_acp.wire.lsp.positions import Text
from dsh_acp.workspace.files import read_document

from .config import ServerConfig

MAX_OPEN = 20  # files; the one that was used longest ago is closed
QUIET = 0.3  # seconds without news after which pushed diagnostics count as whole: some servers send them in parts
BUSY = (LSPErrorCodes.ContentModified, LSPErrorCodes.ServerCancelled)
CAPABILITIES = {
    "workspace": {"configuration": True, "workspaceFolders": True, "symbol": {}},
    "textDocument": {
        "synchronization": {},
        "definition": {},
        "references": {},
        "hover": {"contentFormat": ["markdown", "plaintext"]},
        "documentSymbol": {"hierarchicalDocumentSymbolSupport": True},
        "publishDiagnostics": {"versionSupport": True},
        "diagnostic": {},
    },
}


@dataclass
class Shown:
    location: Location
    text: Text
    version: int
    pushed: list[Json] | None = None  # the diagnostics of this version, once they have come


class Session:
    def __init__(self, connection: Connection, config: ServerConfig, roots: tuple[str, ...]) -> None:
        self.connection = connection
        self._config = config
        self._folders = [{"uri": _uri(root), "name": posixpath.basename(root)} for root in roots]
        self._capabilities = Json()
        self._versions = itertools.count(1)
        self._news = Signal()
        self._stirred = 0.0  # when a text or its diagnostics last changed
        self.shown: dict[str, Shown] = {}  # by real path, the most recently used last

    async def serve(self) -> None:
        def acknowledge(params: Json) -> None:
            return None

        await self.connection.serve(
            {
                types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS: self._take_diagnostics,
                types.WORKSPACE_CONFIGURATION: lambda params: list(map(self._setting, params["items"])),
                types.WORKSPACE_WORKSPACE_FOLDERS: lambda params: self._folders,
                types.WORKSPACE_APPLY_EDIT: lambda params: {"applied": False},
                types.CLIENT_REGISTER_CAPABILITY: acknowledge,
                types.CLIENT_UNREGISTER_CAPABILITY: acknowledge,
                types.WINDOW_SHOW_MESSAGE_REQUEST: acknowledge,
                types.WINDOW_WORK_DONE_PROGRESS_CREATE: acknowledge,
                types.WORKSPACE_DIAGNOSTIC_REFRESH: acknowledge,
            }
        )
        self._news.notify()

    async def initialize(self) -> None:
        params = {
            "processId": None,  # ours means nothing in a sandbox, or on another machine
            "clientInfo": {"name": "dsh"},
            "rootUri": self._folders[0]["uri"],
            "workspaceFolders": self._folders,
            "capabilities": CAPABILITIES,
            "initializationOptions": self._config.initialization_options,
        }
        match await self.connection.request(types.INITIALIZE, params):
            case {"capabilities": dict(capabilities)}:
                self._capabilities = capabilities
        self.connection.notify(types.INITIALIZED, {})
        self.connection.notify(types.WORKSPACE_DID_CHANGE_CONFIGURATION, {"settings": self._config.settings})

    def offers(self, feature: str) -> bool:
        return self._capabilities.get(f"{feature}Provider") not in (None, False)

    def show(self, location: Location, string: str) -> Text:
        """Have the server see `string` as a file's text."""
        text = Text(string.replace("\r", " "))  # a lone CR ends a line for the server, and not for the model
        known = self.shown.pop(location.real, None)
        if known and known.text.string == text.string:
            self.shown[location.real] = known
            return known.text
        self.shown[location.real] = shown = Shown(location, text, next(self._versions))
        item = {"uri": _uri(location.real), "version": shown.version}
        self._stirred = anyio.current_time()
        if known:
            changes = [{"text": text.string}]
            self.connection.notify(types.TEXT_DOCUMENT_DID_CHANGE, {"textDocument": item, "contentChanges": changes})
        else:
            item |= {"languageId": self._config.language_of(location.path), "text": text.string}
            self.connection.notify(types.TEXT_DOCUMENT_DID_OPEN, {"textDocument": item})
        if len(self.shown) > MAX_OPEN:
            self._hide(next(iter(self.shown)))
        return text

    def announce(self, location: Location) -> None:
        """Tell of a new file, which a server that watches no folder would not let others import."""
        changes = [{"uri": _uri(location.real), "type": types.FileChangeType.Created}]
        self.connection.notify(types.WORKSPACE_DID_CHANGE_WATCHED_FILES, {"changes": changes})

    async def catch_up(self, agent: Agent, documents: Documents, but: Location) -> None:
        """Show what was typed in the other files, or done to them, since the server last saw them."""
        unsaved = [Location(path, path) for path in documents.unsaved(agent.workspace) if self._config.takes(path)]
        places = {each.real: each for each in [*unsaved, *(shown.location for shown in self.shown.values())]}
        for real, location in places.items():
            if real == but.real:
                continue
            try:
                text = (await read_document(agent, documents, location)).text
            except ToolError:
                text = None
            if text is None:
                self._hide(real)
            else:
                self.show(location, text)

    async def ask(self, method: str, location: Location | None, **params: object) -> Any:
        about = {"textDocument": {"uri": _uri(location.real)}} if location else {}
        while True:
            try:
                return await self.connection.request(method, {**about, **params})
            except JsonRpcException as error:
                if error.code not in BUSY:
                    raise
            await anyio.sleep(QUIET)

    async def diagnostics(self, location: Location) -> list[Json]:
        """Return those of the text that was last shown."""
        if self.offers("diagnostic"):
            return list((await self.ask(types.TEXT_DOCUMENT_DIAGNOSTIC, location) or {}).get("items") or ())
        shown = self.shown[location.real]
        while shown.pushed is None:
            self.connection.check()
            await self._news.wait()
        while (left := self._stirred + QUIET - anyio.current_time()) > 0:
            await anyio.sleep(left)
        return shown.pushed

    def _hide(self, real: str) -> None:
        if self.shown.pop(real, None):
            self.connection.notify(types.TEXT_DOCUMENT_DID_CLOSE, {"textDocument": {"uri": _uri(real)}})

    def _take_diagnostics(self, params: Json) -> None:
        shown = self.shown.get(to_fs_path(params["uri"]) or "")
        if shown and params.get("version") in (None, shown.version):
            shown.pushed = list(params["diagnostics"])
            self._stirred = anyio.current_time()
            self._news.notify()

    def _setting(self, item: Json) -> object:
        section = item.get("section") or ""
        return lookup(self._config.settings, filter(None, section.split(".")))


def _uri(path: str) -> str:
    return "file://" + quote(path)

"""The face for editors without ACP: the agent as a language server."""

from __future__ import annotations

import os
from functools import partial

import anyio
from lsprotocol import types
from pygls.exceptions import JsonRpcInvalidParams, JsonRpcInvalidRequest, JsonRpcServerNotInitialized
from pygls.uris import to_fs_path

from dsh_acp.home import HOME
from dsh_acp.host.attachment import Client
from dsh_acp.host.sessions import HOST
from dsh_acp.host.setup import Setup
from dsh_acp.kernel import Config, Context, plugin, task_group
from dsh_acp.seams.face import FACES, LAUNCH, Face
from dsh_acp.seams.fs import FS
from dsh_acp.text.encoding import Json
from dsh_acp.version import __version__
from dsh_acp.wire.lsp.connection import Connection, Handler
from dsh_acp.wire.stdio import Stdio

from .actions import PROMPT, action, prompts_for
from .buffers import SyncedBuffers
from .conversation import Conversation
from .editor import Editor
from .prompts import read_prompt
from .user import LspUser

STOP = "dsh.stop"
NEW = "dsh.new"
CHOOSE = "dsh.choose"


class LspConfig(Config):
    default_mode: str = "ask"


class LanguageServer:
    """Answers the editor's requests, and offers prompts as code actions."""

    def __init__(self, ctx: Context, config: LspConfig, connection: Connection) -> None:
        self._ctx = ctx
        self._connection = connection
        self._editor = Editor(connection, ctx[HOME])
        self._buffers = SyncedBuffers(ctx, self._editor)
        self._user = LspUser(self._editor)
        self._setup = Setup(os.getcwd(), default_mode=config.default_mode)
        self._conversation = self._new_conversation()
        self._initialized = self._shut_down = False
        ctx.effect("pages", self._editor.remove_pages)

    async def serve(self) -> int:
        running: dict[str, Handler] = {
            types.SHUTDOWN: self._shutdown,
            types.TEXT_DOCUMENT_DID_OPEN: self._buffers.did_open,
            types.TEXT_DOCUMENT_DID_CHANGE: self._buffers.did_change,
            types.TEXT_DOCUMENT_DID_CLOSE: self._buffers.did_close,
            types.TEXT_DOCUMENT_CODE_ACTION: self._code_actions,
            types.WORKSPACE_EXECUTE_COMMAND: self._execute,
            types.WINDOW_WORK_DONE_PROGRESS_CANCEL: lambda params: self._conversation.stop(),
        }
        handlers: dict[str, Handler] = {name: partial(self._while_running, each) for name, each in running.items()}
        handlers |= {types.INITIALIZE: self._initialize, types.EXIT: lambda params: self._connection.close()}
        try:
            await self._ctx[LAUNCH].unless_interrupted(partial(self._connection.serve, handlers))
        finally:
            self._conversation.stop()
        return 0 if self._shut_down else 1

    def _new_conversation(self) -> Conversation:
        return Conversation(self._ctx, self._editor, self._setup, Client("lsp", user=self._user, buffers=self._buffers))

    def _while_running(self, handler: Handler, params: Json) -> object:
        if not self._initialized:
            raise JsonRpcServerNotInitialized("Send initialize first.")
        if self._shut_down:
            raise JsonRpcInvalidRequest("The server has been shut down.")
        return handler(params)

    def _initialize(self, params: Json) -> Json:
        if self._initialized:
            raise JsonRpcInvalidRequest("The server is initialized already.")
        self._editor.introduce(params)
        uris = [params.get("rootUri") or "", *(folder["uri"] for folder in params.get("workspaceFolders") or ())]
        roots = [os.path.normpath(path) for path in map(to_fs_path, uris) if path]
        cwd, *directories = dict.fromkeys(roots or [params.get("rootPath") or self._setup.cwd])
        self._setup = self._setup._replace(cwd=cwd, directories=directories)
        self._conversation = self._new_conversation()
        self._initialized = True
        capabilities = {
            "positionEncoding": self._editor.encoding,
            # Whole texts: one change that an editor got wrong would otherwise misplace every later edit.
            "textDocumentSync": {"openClose": True, "change": types.TextDocumentSyncKind.Full},
            "codeActionProvider": True,
            "executeCommandProvider": {"commands": [PROMPT, STOP, NEW, CHOOSE]},
        }
        return {"capabilities": capabilities, "serverInfo": {"name": "dsh", "version": __version__}}

    def _shutdown(self, params: Json) -> None:
        self._shut_down = True
        self._conversation.stop()

    def _code_actions(self, params: Json) -> list[Json]:
        actions = [action(title, CHOOSE, offer) for offer, title in self._user.offers.items()]
        if self._conversation.running:  # few editors can cancel a progress bar
            actions.append(action("Stop", STOP))
        path = to_fs_path(params["textDocument"]["uri"])
        if not self._user.offers and path and (text := self._buffers.text(path)):
            actions += prompts_for(text, params)
        if only := (params.get("context") or {}).get("only"):
            actions = [each for each in actions if any(_is_of_kind(each, kind) for kind in only)]
        literals = self._editor.can("textDocument", "codeAction", "codeActionLiteralSupport")
        return actions if literals else [each["command"] for each in actions]

    def _execute(self, params: Json) -> None:
        """Answers at once: Emacs freezes until then, and Helix gives up after 20 seconds."""
        command = params["command"]
        arguments = params.get("arguments")
        if command == PROMPT:
            self._conversation.prompt(read_prompt(arguments, self._buffers))
        elif command == STOP:
            self._conversation.stop()
        elif command == NEW:
            self._ctx.spawn("closing", self._conversation.close)
            self._conversation = self._new_conversation()
            self._editor.say("The next prompt starts a new conversation.")
        elif command == CHOOSE:
            self._user.pick(arguments[0] if arguments else None)
        else:
            raise JsonRpcInvalidParams(f"There is no command {command!r}. There are {PROMPT}, {STOP} and {NEW}.")


def _is_of_kind(action: Json, kind: str) -> bool:
    return bool((action.get("kind", "") + ".").startswith(kind + "."))


@plugin(inject=[HOST, LAUNCH, HOME, FACES], uses=[FS], config=LspConfig)
def apply(ctx: Context, config: LspConfig) -> None:
    async def serve() -> int:
        stdio = Stdio(ctx[LAUNCH].stdin, ctx[LAUNCH].stdout)
        async with task_group() as tasks:
            tasks.start_soon(stdio.keep_sending)
            await anyio.lowlevel.checkpoint()  # it makes stdout non-blocking
            status = await LanguageServer(ctx, config, Connection(stdio.read, stdio.write)).serve()
            tasks.cancel_scope.cancel()
        return status

    ctx[FACES].register(Face("lsp", serve, stdio=True))

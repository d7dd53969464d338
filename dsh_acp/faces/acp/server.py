"""The ACP methods, each a call on the agents."""

from __future__ import annotations

import posixpath
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import anyio

from dsh_acp.agent.agent import Agent
from dsh_acp.agent.events import OPENED
from dsh_acp.agent.inbox import Input
from dsh_acp.agent.prompt import PROMPT, Section
from dsh_acp.errors import SessionNotFound, UsageError
from dsh_acp.home import HOME
from dsh_acp.host.sessions import AGENTS, Setup
from dsh_acp.kernel import Config, Context, plugin
from dsh_acp.seams.face import FACE, LAUNCH
from dsh_acp.session.folds import Title, last_answer, usage_since
from dsh_acp.session.log import iso_time
from dsh_acp.text.encoding import Json
from dsh_acp.wire.acp.options import config_options, session_state, set_option
from dsh_acp.wire.acp.thread import Thread
from dsh_acp.wire.jsonrpc import Answer, Handler, Peer
from dsh_acp.wire.params import capability, field, items, read_prompt
from dsh_acp.wire.stdio import Stdio

from .editor import Editor
from .handshake import announcement

PAGE = 50  # sessions in one answer to `session/list`
SETTLING = 0.3  # seconds after which Zed knows a new session, and so takes its commands


class AcpConfig(Config):
    default_mode: str = "ask"


class Server:
    def __init__(self, ctx: Context, config: AcpConfig, peer: Peer) -> None:
        self._ctx, self._config, self._peer = ctx, config, peer
        self._agents = ctx[AGENTS]
        self._client = Json()
        ctx.on(OPENED, self._show_subagent, order=-100)  # it is announced before any plugin speaks in it
        self.handlers: dict[str, Handler] = {
            "initialize": self.initialize,
            "authenticate": self.authenticate,
            "logout": self.logout,
            "auth/status": self.auth_status,
            "session/new": self.new,
            "session/load": partial(self.reopen, replay=True),
            "session/resume": partial(self.reopen, replay=False),
            "session/fork": self.fork,
            "session/list": self.list,
            "session/status": self.status,
            "session/close": self.close,
            "session/delete": self.delete,
            "session/prompt": self.prompt,
            "session/cancel": self.cancel,
            "session/set_mode": self.set_mode,
            "session/set_config_option": self.set_config_option,
        }

    async def initialize(self, params: Json) -> Json:
        self._client = field(params, "clientCapabilities", dict, {})
        return announcement(self._client)

    async def authenticate(self, params: Json) -> None:
        if field(params, "methodId", str) != "login":
            raise UsageError("The one way to sign in is `login`.")
        self._agents.models.require_key(self._agents.models.default())

    async def logout(self, params: Json) -> None:
        from dsh_acp.credentials import forget_keys

        forget_keys(self._ctx[HOME])

    async def auth_status(self, params: Json) -> Json:
        ready = [provider.name for provider in self._agents.models.all() if provider.missing_key() is None]
        return {"state": "authenticated" if ready else "unauthenticated", "accounts": [{"label": n} for n in ready]}

    async def new(self, params: Json) -> Answer:
        own = field(field(params, "_meta", dict, {}), "dsh", dict, {})
        model, name = field(own, "model", str, "") or None, field(own, "sessionId", str, "")

        async def start(setup: Setup) -> Agent:
            setup = setup._replace(model=model)
            agent = await (self._agents.open_or_create(name, setup) if name else self._agents.create(setup))
            try:
                self._agents.models.require_key(agent.model)  # editors show this error here, but not after a prompt
            except UsageError:
                await self._agents.close(agent.id)
                raise
            return agent

        return self._answer(await self._attach(params, start), new=True)

    async def reopen(self, params: Json, *, replay: bool) -> Answer:
        thread = await self._attach(params, partial(self._agents.open, field(params, "sessionId", str)))
        if replay:
            thread.replay()
        return self._answer(thread, new=False)

    async def fork(self, params: Json) -> Answer:
        past = await self._agents.read(field(params, "sessionId", str))
        thread = await self._attach(params, partial(self._agents.create, past=past))
        if past.fold(Title).text:
            await thread.agent.flush()
        return self._answer(thread, new=True)

    async def list(self, params: Json) -> Json:
        cwd, cursor = field(params, "cwd", str, ""), field(params, "cursor", str, "")
        found = [each for each in await self._agents.store.list() if each.cwd and not each.parent]
        if cwd:
            found = [each for each in found if posixpath.normpath(each.cwd) == posixpath.normpath(cwd)]
        if cursor:  # names the last one seen, so sessions that come or go between pages shift nothing
            time, _, last = cursor.partition(":")
            if not (time.isdecimal() and last):
                raise UsageError("cursor must be the nextCursor of an earlier answer.")
            found = [each for each in found if (each.updated_at, each.id) < (int(time), last)]
        page = found[:PAGE]
        more = {"nextCursor": f"{page[-1].updated_at}:{page[-1].id}"} if found[PAGE:] else {}
        shown = [{"sessionId": s.id, "cwd": s.cwd, "title": s.title, "updatedAt": iso_time(s.updated_at)} for s in page]
        return {"sessions": shown, **more}

    async def status(self, params: Json) -> Json:
        session = await self._agents.read(field(params, "sessionId", str))
        return {"status": "open" if session.id in self._agents.live else "saved"}

    async def close(self, params: Json) -> None:
        await self._agents.close(self._agent(params).id)

    async def delete(self, params: Json) -> None:
        with suppress(SessionNotFound):  # ACP asks that deleting twice succeeds
            await self._agents.delete(field(params, "sessionId", str))

    async def prompt(self, params: Json) -> Json:
        content, agent = read_prompt(params), self._agent(params)
        ticket = agent.submit(Input(content))
        try:
            outcome = await ticket.wait()
        except anyio.get_cancelled_exc_class():  # by `$/cancel_request`
            agent.withdraw(ticket)
            with anyio.CancelScope(shield=True):
                outcome = await ticket.wait()
        usage = usage_since(agent.session, outcome.first_seq)
        tokens = {"inputTokens": usage["input"], "outputTokens": usage["output"], "cachedReadTokens": usage["cached"]}
        return {
            "stopReason": outcome.stop_reason,
            "usage": {**tokens, "totalTokens": usage["input"] + usage["output"]},
            "_meta": {"dsh": {"usage": usage, "text": last_answer(agent.session, outcome.first_seq)}},
        }

    async def cancel(self, params: Json) -> None:
        self._agent(params, or_subagent=True).cancel()

    async def set_mode(self, params: Json) -> None:
        await self._set(params, "mode", field(params, "modeId", str))

    async def set_config_option(self, params: Json) -> Json:
        agent = await self._set(params, field(params, "configId", str), field(params, "value", str))
        return {"configOptions": config_options(agent)}

    def cancel_all(self) -> None:
        for agent in self._agents.live.values():
            agent.cancel()

    async def _set(self, params: Json, option: str, value: str) -> Agent:
        agent = self._agent(params)
        set_option(agent, option, value)
        if agent.stored:
            await agent.flush()
        return agent

    def _agent(self, params: Json, *, or_subagent: bool = False) -> Agent:
        agent = self._agents.live.get(field(params, "sessionId", str))
        if agent is None or agent.closed:
            raise SessionNotFound(params["sessionId"])
        if agent.parent and not or_subagent:
            raise UsageError("That session is a subagent's, which can only be cancelled. Address its parent.")
        return agent

    def _send(self, agent: Agent, update: Json) -> None:
        self._peer.notify("session/update", {"sessionId": agent.id, "update": update})

    async def _show_subagent(self, agent: Agent) -> None:
        if agent.parent and capability(self._client, "subagents"):
            from .subagents import expose

            expose(self._ctx, agent, self._client, self._send)

    async def _attach(self, params: Json, start: Callable[[Setup], Awaitable[Agent]]) -> Thread:
        editor, threads, section = Editor(self._peer, self._client), [], _client_section(params)

        def watch(agent: Agent) -> None:
            editor.session_id = agent.id
            threads.append(Thread(self._ctx, agent, self._client, partial(self._send, agent)))
            if section:
                agent.ctx[PROMPT].register(section)

        await start(
            Setup(
                cwd=field(params, "cwd", str),
                directories=items(params, "additionalDirectories", str),
                user=editor,
                buffers=editor if capability(self._client, "fs", "readTextFile") else None,
                default_mode=self._config.default_mode,
                mcp_servers=items(params, "mcpServers", dict),
                watch=watch,
            )
        )
        return threads[0]

    def _answer(self, thread: Thread, *, new: bool) -> Answer:
        async def settle() -> None:
            await anyio.sleep(SETTLING)
            thread.show_commands()
            thread.show_early_notices()

        def begin() -> None:  # editors drop what comes before the answer
            thread.release()
            thread.show_commands()
            self._ctx.within(thread.agent.scope).spawn("settle", settle)

        return Answer({**({"sessionId": thread.agent.id} if new else {}), **session_state(thread.agent)}, begin)


def _client_section(params: Json) -> Section | None:
    """A client's own system prompt. To override ours, it shadows the persona."""
    if not (prompt := field(params, "systemPrompt", dict, {})):
        return None
    name = {"append": "client", "override": "persona"}.get(field(prompt, "mode", str))
    if name is None:
        raise UsageError("The mode of systemPrompt must be append or override.")
    return Section(name, "\n\n".join(field(block, "text", str) for block in items(prompt, "content", dict)))


@plugin(inject=[AGENTS, LAUNCH, HOME], config=AcpConfig)
def apply(ctx: Context, config: AcpConfig) -> None:
    async def serve() -> int:
        launch = ctx[LAUNCH]
        stdio = Stdio(launch.stdin, launch.stdout)
        peer = Peer(stdio.read, stdio.write)
        server = Server(ctx, config, peer)

        async def until_input_ends() -> None:
            await peer.serve(server.handlers, server.cancel_all)
            tasks.cancel_scope.cancel()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(stdio.keep_sending)
            tasks.start_soon(until_input_ends)
            await launch.interrupted.wait()
            server.cancel_all()
            tasks.cancel_scope.deadline = anyio.current_time() + 0.2  # for the answers to cancelled prompts
        return 0

    ctx.provide(FACE, serve)

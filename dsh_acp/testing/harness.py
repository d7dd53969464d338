"""A whole agent in this process, driven from ordinary synchronous tests."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, Self, TypeVar, overload

from anyio.from_thread import start_blocking_portal

from dsh_acp.agent.agent import Agent
from dsh_acp.agent.events import NOTICE
from dsh_acp.agent.inbox import Input, Outcome
from dsh_acp.agent.models import MODELS
from dsh_acp.host.sessions import AGENTS, Agents, Setup
from dsh_acp.kernel import Context, Plugin, plugin
from dsh_acp.profiles.loader import boot
from dsh_acp.profiles.profile import PATCH, Profile
from dsh_acp.replay.script import Move, ScriptedEditor, ScriptedModel, ScriptedUser
from dsh_acp.seams.approval import Approval
from dsh_acp.session.log import Event
from dsh_acp.text.encoding import Json

from .invariants import checker

T = TypeVar("T")


class Turn(NamedTuple):
    stop_reason: str
    events: list[Event]
    approvals: list[Approval]

    def data(self, type: str) -> list[Json]:
        return [event.data for event in self.events if event.type == type]

    @property
    def text(self) -> str:
        """What the model and any command said."""
        return "".join(e.data.get("text", "") for e in self.events if e.type in ("assistant/message", "command/output"))

    @property
    def results(self) -> list[str]:
        """What the model's calls returned, in the order of the calls."""
        texts = {result["id"]: result["text"] for result in self.data("tool/result")}
        return [texts[call["id"]] for reply in self.data("assistant/message") for call in reply.get("calls", ())]


class Conversation:
    def __init__(self, harness: Harness, agent: Agent) -> None:
        self._harness, self.agent, self.id = harness, agent, agent.id

    def prompt(self, prompt: str | list[Json], *moves: Move) -> Turn:
        """One turn, in which the model makes these moves and then says "Done."."""
        harness, asked = self._harness, len(self._harness.user.approvals)
        harness.model.script = list(moves)

        async def take_turn() -> Outcome:
            return await self.agent.submit(Input.of(prompt) if isinstance(prompt, str) else Input(prompt)).wait()

        stop_reason, first = harness.run(take_turn)
        return Turn(stop_reason, self.agent.session.events[first:], harness.user.approvals[asked:])

    def play(self, *moves: Move) -> Turn:
        return self.prompt("Go on.", *moves)

    def set_mode(self, mode: str) -> None:
        self._harness.run(lambda: self.agent.configure(mode=mode))


class Harness:
    def __init__(self, root: Path) -> None:
        self.home, self.workspace = root.resolve() / "home", root.resolve() / "work space"
        self.model, self.user, self.editor = ScriptedModel(), ScriptedUser(), ScriptedEditor()
        self.notices: list[str] = []
        self._problems: list[str] = []
        self._running, self._outer = ExitStack(), ExitStack()
        self._ctx: Context | None = None
        (self.home / "profiles/test").mkdir(parents=True)
        (self.home / "profiles/test/profile.yml").write_text("bundles: [base]\n")
        self.workspace.mkdir()

    def __enter__(self) -> Self:
        self._portal = self._outer.enter_context(start_blocking_portal())
        self._outer.callback(self.stop)
        return self

    def __exit__(self, *error: object) -> None:
        self._outer.close()
        assert not self._problems, self._problems

    def file(self, name: str, content: str | bytes) -> Path:
        path = self.workspace / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def patch(self, text: str) -> None:
        """Write the home's patch file."""
        (self.home / PATCH).write_text(text, encoding="utf-8")

    @property
    def ctx(self) -> Context:
        """The root context. The profile starts on first use."""
        if self._ctx is None:

            @plugin(inject=[MODELS])
            def script(ctx: Context) -> None:
                ctx[MODELS].register(self.model)
                ctx.on(NOTICE, lambda notice: self.notices.append(notice.text))

            running = boot(Profile("test", self.home), lambda ctx: [*map(ctx.mount, (script, checker(self._problems)))])
            self._ctx = self._running.enter_context(self._portal.wrap_async_context_manager(running))
        return self._ctx

    @property
    def agents(self) -> Agents:
        agents = self.ctx.get(AGENTS)
        assert agents
        return agents

    def start(self, *plugins: Plugin, mode: str | None = None, session: str | None = None) -> Conversation:
        """Mount `plugins`, and open a new conversation or the stored one named `session`."""
        ctx, agents = self.ctx, self.agents
        setup = Setup(str(self.workspace), user=self.user, buffers=self.editor, mode=mode, model="scripted/model")

        async def open_agent() -> Agent:
            fibers = [ctx.mount(each) for each in plugins]
            await ctx.settle()
            for fiber in fibers:
                if fiber.error or fiber.missing:
                    raise fiber.error or LookupError(f"{fiber.label} needs {fiber.missing}, which nothing provides")
            return await (agents.open(session, setup) if session else agents.create(setup))

        return Conversation(self, self.run(open_agent))

    def stop(self) -> None:
        """Unload everything, as when the process ends. The next `start` begins anew on the same home."""
        self._running.close()
        self._ctx = None

    @overload
    def run(self, function: Callable[[], Awaitable[T]]) -> T: ...
    @overload
    def run(self, function: Callable[[], T]) -> T: ...
    def run(self, function: Callable[[], object]) -> object:
        """Call a function, which may be async, on the agent's event loop."""
        return self._portal.call(function)

"""What a client is shown of a running agent."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from dsh_acp.agent.agent import Agent
from dsh_acp.agent.commands import COMMANDS
from dsh_acp.agent.events import APPENDED, DELTA, NOTICE, OPENED, OUTPUT, Notice
from dsh_acp.agent.tools import Call
from dsh_acp.kernel import REGISTRY_CHANGED, Context
from dsh_acp.seams.llm import Delta
from dsh_acp.session.folds import Title, prompt_of
from dsh_acp.session.log import Event, iso_time
from dsh_acp.session.messages import text_block
from dsh_acp.text.encoding import Json
from dsh_acp.text.excerpts import fenced, first_line
from dsh_acp.wire.params import capability

from .options import config_options, usage_update
from .updates import SHOWN_TEXT, Translator, call_update, chunk, text_content


class Thread:
    """Sends an agent's updates, and the calls of its subagents. Nothing is sent before `release`."""

    def __init__(self, ctx: Context, agent: Agent, capabilities: Json, send: Callable[[Json], object]) -> None:
        self.agent, self._ctx, self._send = agent, ctx, send
        self._can = partial(capability, capabilities)
        self._held: list[Json] | None = []
        self._early: list[Notice] | None = []  # Zed drops what comes in a new session's first moments
        self._output: dict[str, str] = {}  # the tail of what each running call has shown
        self._terminals: set[str] = set()
        self._commands: list[Json] | None = None
        self._in_paragraph = False
        mine = self._watch_calls(agent)
        mine.on(APPENDED, self._show_state)
        mine.on(DELTA, self._show_delta)
        # These two are not about this agent alone, so their listeners are global, and end with its scope.
        mine.effect("command watcher", ctx.on(REGISTRY_CHANGED, self._commands_changed).dispose)
        if not self._can("subagents"):  # or each is a session of its own
            mine.effect("subagent watcher", ctx.on(OPENED, self._watch_subagent).dispose)

    def send(self, update: Json) -> None:
        if self._held is None:
            self._send(update)
        else:
            self._held.append(update)

    def replay(self) -> None:
        for update in Translator(self.agent.session).replay():
            self._send(update)

    def release(self) -> None:
        held, self._held = self._held or [], None
        for update in held:
            self._send(update)
        if self.agent.session.fold(Title).text:
            self.send(usage_update(self.agent))

    def show_early_notices(self) -> None:
        early, self._early = self._early or [], None
        for notice in early:
            self._show_notice(notice)

    def show_commands(self) -> None:
        self._commands = self._available_commands()
        self.send({"sessionUpdate": "available_commands_update", "availableCommands": self._commands})

    def _available_commands(self) -> list[Json]:
        registry = self.agent.ctx.get(COMMANDS)
        return [
            {
                "name": each.name,
                "description": each.description,
                **({"input": {"hint": each.hint}} if each.hint else {}),
            }
            for each in (registry.all() if registry else ())
        ]

    def _commands_changed(self, noun: str) -> None:
        if noun == "command" and not self.agent.closed and self._commands not in (None, self._available_commands()):
            self.show_commands()

    def _watch_calls(self, agent: Agent) -> Context:
        ctx, translator = self._ctx.within(agent.scope), Translator(agent.session)

        def show(appended: tuple[Agent, Event]) -> None:
            for update in translator.updates(appended[1]):
                if "toolCallId" in update:
                    self._in_paragraph = False
                    self.send(self._with_terminal(update, appended[1]))
                elif agent is self.agent:
                    self.send(update)

        ctx.on(APPENDED, show)
        ctx.on(OUTPUT, self._show_output)
        ctx.on(NOTICE, self._show_notice)
        return ctx

    async def _watch_subagent(self, agent: Agent) -> None:
        if agent.parent and agent.root is self.agent:
            self._watch_calls(agent)

    def _show_state(self, appended: tuple[Agent, Event]) -> None:
        event, agent = appended[1], self.agent
        match event.type:
            case "turn/start":
                self.show_early_notices()
            case "session/settings" if agent.parent is None:
                if "mode" in event.data:
                    self.send({"sessionUpdate": "current_mode_update", "currentModeId": agent.mode.id})
                self.send({"sessionUpdate": "config_option_update", "configOptions": config_options(agent)})
                if "model" in event.data and agent.session.fold(Title).text:  # the window is another
                    self.send(usage_update(agent))
            case "assistant/message" | "history/edit":
                self.send(usage_update(agent))
            case "history/replace":
                if self._can("session", "compaction"):
                    compaction = {"compactionId": f"c{event.seq}", "summary": [text_block(event.data["text"])]}
                    self.send({"sessionUpdate": "compaction_update", "status": "completed", **compaction})
                self.send(usage_update(agent))
            case "turn/end":
                self._in_paragraph = False
            case _ if prompt_of(event) and agent.parent is None:
                title = agent.session.fold(Title).text
                self.send({"sessionUpdate": "session_info_update", "title": title, "updatedAt": iso_time(event.time)})

    def _show_delta(self, delta: Delta) -> None:
        if delta.kind == "restart":
            if self._in_paragraph:  # ACP cannot take text back
                self.send(chunk("agent_message", "\n\n"))
            self._in_paragraph = False
        elif delta.text:
            self._in_paragraph = self._in_paragraph or delta.kind == "text"
            self.send(chunk("agent_message" if delta.kind == "text" else "agent_thought", delta.text))

    def _show_notice(self, notice: Notice) -> None:
        if self._early is not None:
            self._early.append(notice)
        elif self._can("session", "notices"):
            title = first_line(notice.text, 200)
            detail = {} if title == notice.text else {"description": notice.text}
            self.send({"sessionUpdate": "notice", "severity": notice.severity, "title": title, **detail})
        else:
            quoted = "> " + notice.text.replace("\n", "\n> ")
            self.send(chunk("agent_message", "\n\n" * self._in_paragraph + quoted + "\n\n"))
            self._in_paragraph = False

    def _show_output(self, output: tuple[Call, str]) -> None:
        call, text = output
        tail = self._output[call.id] = (self._output.get(call.id, "") + text)[-SHOWN_TEXT:]
        if call.id in self._terminals:
            self.send(call_update(call.id, _meta={"terminal_output": {"terminal_id": call.id, "data": text}}))
        else:
            self.send(call_update(call.id, content=[text_content(fenced(tail))]))

    def _with_terminal(self, update: Json, event: Event) -> Json:
        """A display-only terminal for a command, where the editor has one. The command still runs in our sandbox."""
        call_id = update["toolCallId"]
        shown = self._output.pop(call_id, "") if event.type == "tool/result" else ""
        terminal = {"content": [{"type": "terminal", "terminalId": call_id}]}
        if update.get("kind") == "execute" and self._can("_meta", "terminal_output"):
            self._terminals.add(call_id)
            info = {"terminal_id": call_id, "cwd": self.agent.workspace.cwd}
            return {**update, **terminal, "_meta": {"terminal_info": info}}
        if call_id not in self._terminals:
            return update
        if event.type != "tool/result":
            return {**update, **terminal}  # an approval request has put its own content there
        self._terminals.remove(call_id)
        if not shown or event.data.get("error"):
            output = {"terminal_id": call_id, "data": "\n" * bool(shown) + event.data["text"]}
            self.send(call_update(call_id, _meta={"terminal_output": output}))
        ended = {"terminal_id": call_id, "exit_code": event.data.get("view", {}).get("exit"), "signal": None}
        return {**update, **terminal, "_meta": {"terminal_exit": ended}}

"""Holds one open session together with those who are attached to it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Literal

from dsh_acp.agent.agent import Agent
from dsh_acp.agent.events import APPENDED, DELTA, NOTICE, OUTPUT, Notice
from dsh_acp.kernel import Signal
from dsh_acp.session.events import (
    ApprovalDecided,
    AssistantMessage,
    CommandRun,
    GrantRevoked,
    HistoryEdited,
    HistoryReplaced,
    HistoryRewound,
    SettingsChanged,
    SubagentCharged,
    UserMessage,
)
from dsh_acp.session.log import Event

from .asking import Everyone
from .narrator import Narrator
from .options import read_commands, read_heading, read_meter, read_options
from .view import Update

if TYPE_CHECKING:
    from .local import LocalAttachment

MAX_HELD_NOTICES = 100
Activity = Literal["idle", "running", "waiting"]  # it waits for a person


class LiveSession:
    """Tells each attachment what the agent does. A subagent's work and requests go to its main session's."""

    def __init__(self, agent: Agent, parent: LiveSession | None) -> None:
        self.agent = agent
        self.root: LiveSession = parent.root if parent else self
        self.subagents: list[LiveSession] = []  # at any depth; a main session lists them
        self.attachments: list[LocalAttachment] = []
        self.changed = Signal()  # somebody came, went or answered, or the session closed
        self.narrator = Narrator(agent.session)
        self.readers = _Readers(agent)
        self._held_notices: list[Notice] = []  # until somebody can see them
        self.everyone: Everyone = parent.everyone if parent else Everyone(self.attachments, self.changed)
        agent.user = self.everyone
        agent.ctx.on(APPENDED, lambda appended: self._on_event(appended[1]))
        agent.ctx.on(DELTA, lambda delta: self._publish(self.narrator.on_delta(delta)))
        agent.ctx.on(OUTPUT, lambda output: self._publish(self.narrator.on_output(output[0].id, output[1])))
        agent.ctx.on(NOTICE, self.root.show_notice)
        if parent:
            self.root.subagents.append(self)
            agent.ctx.effect("subagent", lambda: self.root.subagents.remove(self))
            self.root.share_buffers()

    @property
    def activity(self) -> Activity:
        if self.everyone.open_requests:
            return "waiting"
        return "running" if any(each.agent.running for each in (self, *self.subagents)) else "idle"

    def add(self, attachment: LocalAttachment) -> None:
        self.attachments.append(attachment)
        self.root.share_buffers()
        self.changed.notify()

    def remove(self, attachment: LocalAttachment) -> None:
        self.attachments.remove(attachment)
        self.root.share_buffers()
        self.changed.notify()

    def share_buffers(self) -> None:
        editors = tuple(each.client.buffers for each in self.attachments if each.client.buffers)
        for session in (self, *self.subagents):
            workspace = session.agent.workspace
            session.agent.workspace = workspace._replace(editors=editors if workspace.local else ())

    def show_notice(self, notice: Notice) -> None:
        if any(each.feed and each.feed.started for each in self.attachments):
            self._publish([notice])
        elif len(self._held_notices) < MAX_HELD_NOTICES:
            self._held_notices.append(notice)

    def show_held_notices(self) -> None:
        self._publish(self._held_notices)
        self._held_notices = []

    def refresh(self, read: Callable[[], Update]) -> None:
        for attachment in self.attachments:
            if attachment.feed:
                attachment.feed.refresh(read)

    def _publish(self, updates: Iterable[Update]) -> None:
        for update in updates:
            for attachment in self.root.attachments:
                if attachment.feed:
                    attachment.feed.add(update)

    def _on_event(self, event: Event) -> None:
        self._publish(self.narrator.on_event(event))
        for read in self.readers.changed_by(event):
            self.refresh(read)


class _Readers:
    """Reads each kind of state that is not an item of the thread."""

    def __init__(self, agent: Agent) -> None:
        self.heading = partial(read_heading, agent)
        self.options = partial(read_options, agent)
        self.meter = partial(read_meter, agent)
        self.commands = partial(read_commands, agent)

    def changed_by(self, event: Event) -> Iterator[Callable[[], Update]]:
        match event.payload:
            case AssistantMessage() | HistoryEdited() | HistoryReplaced() | HistoryRewound() | SubagentCharged():
                yield self.meter
            case UserMessage(source="user") | CommandRun():
                yield self.heading
            case ApprovalDecided(decision="always") | GrantRevoked():
                yield self.options
            case SettingsChanged(model=model):
                yield self.options
                if model:  # the window is another
                    yield self.meter

"""Looks things up in a recorded session."""

from __future__ import annotations

import json
import re
from typing import Any, TypeVar

from dsh_acp.session.events import ApprovalDecided, CallAnnounced, CallFinished, SettingsChanged
from dsh_acp.session.log import Event, Session
from dsh_acp.session.payload import Payload
from dsh_acp.session.structure import was_cut_short

P = TypeVar("P", bound=Payload)


class Recording:
    """Holds a log, with a scratch folder in place of the recorded one."""

    def __init__(self, session: Session, folder: str) -> None:
        self._folder = folder
        self.events = session.events
        cwds = {session.header["cwd"], *(settings.cwd for _, settings in self.all(SettingsChanged))}
        self._recorded_cwd = re.compile("|".join(re.escape(cwd) + r"(?![\w.-])" for cwd in cwds if cwd))
        self.events = [event._replace(data=self._moved(event.data)) for event in session.entries]
        self.calls = {call.id: self.events[seq] for seq, call in self.all(CallAnnounced)}
        self.decisions = {decided.id: decided for _, decided in self.all(ApprovalDecided)}
        self.results = {
            result.id: self.events[seq] for seq, result in self.all(CallFinished) if not was_cut_short(result)
        }

    def all(self, kind: type[P], until: int | None = None) -> list[tuple[int, P]]:
        """Return the events of one type, each as its seq and its payload."""
        found = ((event.seq, event.payload) for event in self.events[:until] if event.type == kind.type)
        return [(seq, payload) for seq, payload in found if isinstance(payload, kind)]

    def first(self, kinds: tuple[type[Payload], ...], since: int) -> Event | None:
        later = (self.events[seq] for seq in range(since, len(self.events)))
        return next((event for event in later if isinstance(event.payload, kinds)), None)

    def _moved(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._moved(_unescaped(each) if key == "arguments" else each) for key, each in value.items()}
        if isinstance(value, list):
            return [self._moved(each) for each in value]
        return self._recorded_cwd.sub(lambda match: self._folder, value) if isinstance(value, str) else value


def _unescaped(arguments: str) -> str:
    """Spell arguments plainly, since a model may write any character of a path as an escape."""
    try:
        return json.dumps(json.loads(arguments), ensure_ascii=False)
    except ValueError:
        return arguments

"""Turns a session's log into the numbered passages that are searched and read."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from dsh_acp.session.content import text_of, typed_text
from dsh_acp.session.events import AssistantMessage, CallAnnounced, CallFinished, CommandRun, UserMessage
from dsh_acp.session.folds import prompt_of
from dsh_acp.session.log import Event, Session

MAX_PASSAGE = 4000  # characters; a longer message goes on in the next passage
SPOKEN = frozenset(kind.type for kind in (UserMessage, CommandRun, AssistantMessage, CallAnnounced, CallFinished))


class Passage(NamedTuple):
    """Holds one message, or a part of a long one."""

    offset: int  # its place among the session's passages, from 1
    seq: int  # of its event
    speaker: str
    text: str


def passages_of(session: Session, *, with_contents: bool) -> list[Passage]:
    """`with_contents` adds what calls returned and what was attached, which the user allowed for that session alone."""
    passages: list[Passage] = []
    for event in session.entries.since(0, SPOKEN):
        speaker, text = _said(event, with_contents)
        for piece in _pieces(text.strip()):
            passages.append(Passage(len(passages) + 1, event.seq, speaker, piece))
    return passages


def as_text(session: Session) -> str:
    """Join the passages that other sessions may see, for an index. `from_text` splits them again, without seqs."""
    passages = passages_of(session, with_contents=False)
    return "\0".join(f"{passage.speaker} {passage.text.replace(chr(0), ' ')}" for passage in passages)


def from_text(text: str) -> list[Passage]:
    parts = (part.partition(" ") for part in text.split("\0"))
    return [Passage(offset, 0, speaker, said) for offset, (speaker, _, said) in enumerate(parts, 1)]


def _said(event: Event, with_contents: bool) -> tuple[str, str]:
    if (content := prompt_of(event)) is not None:
        return "user", text_of(content) if with_contents else typed_text(content)
    match event.payload:
        case AssistantMessage(text=text):
            return "assistant", text
        case CallAnnounced(name=name, title=title) if not name.startswith("session_"):
            return "call", title
        case CallFinished(text=text) if with_contents:
            return "result", text
    return "", ""


def _pieces(text: str) -> Iterator[str]:
    """Cut at spaces where possible, so that no word is lost to a search."""
    start = 0
    while start < len(text):
        end = start + MAX_PASSAGE
        if end < len(text):
            end = max(text.rfind(space, end - 500, end) for space in " \n") + 1 or end
        yield text[start:end]
        start = end

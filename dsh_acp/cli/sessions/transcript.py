"""A stored session as people read it: Markdown, or one self-contained HTML page."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from dsh_acp.session.folds import Title, Totals, prompt_of
from dsh_acp.session.log import Session, iso_time
from dsh_acp.session.messages import images_of, text_of
from dsh_acp.session.versions import Versions
from dsh_acp.text.diff import diff_text
from dsh_acp.text.excerpts import fenced

CHART_HEIGHT = 120
HEADINGS = {"user": "User", "assistant": "Assistant", "thought": "Reasoning", "note": "Note"}


class Entry(NamedTuple):
    kind: str  # a key of HEADINGS, or `call`
    text: str
    title: str = ""
    failed: bool = False
    diff: bool = False


def entries(session: Session) -> Iterator[Entry]:
    titles, versions = {}, session.fold(Versions)
    for event in session.events:
        data = event.data
        if content := prompt_of(event):
            yield Entry("user", text_of(content) + "\n\n[image]" * len(images_of(content)))
        match event.type:
            case "assistant/message" | "command/output":
                parts = (("thought", data.get("reasoning", "")), ("assistant", data.get("text", "")))
                yield from (Entry(kind, text) for kind, text in parts if text.strip())
            case "tool/call":
                titles[data["id"]] = data["title"]
            case "tool/result" if diff := data.get("view", {}).get("diff"):
                before = versions.text(diff["before"]) if diff["before"] else ""
                yield Entry("call", diff_text(before, versions.text(diff["after"])), titles[data["id"]], diff=True)
            case "tool/result":
                yield Entry("call", data["text"], titles[data["id"]], data.get("error", False))
            case "history/replace":
                yield Entry("note", data["text"])
            case "turn/end" if data["stopReason"] != "end_turn":
                yield Entry("note", data.get("error") or f"The turn ended as {data['stopReason']}.")


def as_markdown(session: Session) -> str:
    header = session.header
    parts = [
        f"# {session.fold(Title).text}",
        f"Session `{session.id}` in `{header['cwd']}`, {iso_time(header['createdAt'])}",
    ]
    for entry in entries(session):
        if entry.kind == "call":
            parts += [f"### {entry.title}{' (failed)' * entry.failed}", fenced(entry.text, "diff" * entry.diff)]
        else:
            parts += [f"## {HEADINGS[entry.kind]}", entry.text]
    return "\n\n".join(parts) + "\n"


def as_html(session: Session) -> str:
    import jinja2

    steps = [e.data["usage"] for e in session.events if e.type == "assistant/message" and "usage" in e.data]
    peak = max((step["input"] + step["output"] for step in steps), default=0)
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters["count"] = "{:,}".format
    return environment.from_string(Path(__file__).with_name("transcript.html").read_text("utf-8")).render(
        title=session.fold(Title).text,
        header=session.header,
        created=iso_time(session.header["createdAt"]),
        totals=session.fold(Totals).usage,
        entries=entries(session),
        headings=HEADINGS,
        steps=steps,
        peak=peak,
        height=CHART_HEIGHT,
        scale=CHART_HEIGHT / max(peak, 1),
    )

"""What the model has seen of each file, folded from the log."""

from __future__ import annotations

from typing import NamedTuple

from dsh_acp.session.log import Event
from dsh_acp.text.encoding import Json


class Shown(NamedTuple):
    first: int
    last: int
    seq: int  # of the result that holds the lines


class Observation(NamedTuple):
    version: str
    whole: bool = False  # the model knows all of this version, and so may overwrite it
    pages: tuple[Shown, ...] = ()
    sources: tuple[int, ...] = ()  # the seqs of the messages that its knowledge rests on


class Observations:
    """Keyed by file and by viewer: None for the model, or the id of the call whose program did the reading."""

    def __init__(self) -> None:
        self.seen: dict[tuple[str | None, str], Observation] = {}
        self._parents: dict[str, str] = {}
        self._reads: dict[str, Json] = {}  # by call, until its result is logged
        self._unseen: list[tuple[Json, int]] = []  # until the next step shows them
        self._attached: list[Json] = []
        self._reply = 0

    def apply(self, event: Event) -> None:
        data = event.data
        match event.type:
            case "assistant/message":
                self._reply = event.seq
            case "tool/call" if "parent" in data:
                self._parents[data["id"]] = data["parent"]
            case "fs/observed" if "id" in data:
                self._reads[data["id"]] = data
            case "fs/observed":
                self._attached.append(data)
            case "user/message" if data["source"] in ("user", "command"):
                self._unseen += [(attached, event.seq) for attached in self._attached]
                self._attached = []
            case "tool/result" if read := self._reads.pop(data["id"], None):
                if program := self._parents.get(data["id"]):
                    self._observe(program, read, event.seq)
                else:
                    self._unseen.append((read, event.seq))
            case "step/start":
                for read, seq in self._unseen:
                    self._observe(None, read, seq)
                if self._parents:
                    self.seen = {key: each for key, each in self.seen.items() if key[0] is None}
                self._unseen, self._parents = [], {}
            case "fs/changed" if "by" not in data and "after" in data:
                self._changed(data)
            case "fs/forgotten":
                self.seen.pop((None, data["file"]), None)
            case "history/replace":
                self._forget(range(data["from"], data["to"] + 1))
            case "history/edit":
                self._forget({edit["seq"] for edit in data["edits"]})

    def _observe(self, viewer: str | None, read: Json, seq: int) -> None:
        key, version = (viewer, read["file"]), read["version"]
        known = self.seen.get(key)
        if known is None or known.version != version:
            known = Observation(version)
        shown = (Shown(read["lines"][0], read["lines"][1], seq),) if "lines" in read else ()
        pages, covered = tuple(sorted(known.pages + shown)), 0
        for page in pages:
            covered = max(covered, page.last) if page.first <= covered + 1 else covered
        if read.get("whole") or read.get("lines") == [1, read.get("total")]:
            self.seen[key] = Observation(version, True, shown, (seq,))
        elif not known.whole:
            self.seen[key] = Observation(version, covered == read.get("total"), pages, (*known.sources, seq))

    def _changed(self, change: Json) -> None:
        key = (self._parents.get(change["id"]), change["file"])
        known = self.seen.get(key)
        kept = known if known and known.version == change.get("before") and not change["whole"] else None
        whole = change["exact"] and (change["whole"] or bool(kept and kept.whole))
        self.seen[key] = Observation(change["after"], whole, (), (*(kept.sources if kept else ()), self._reply))
        self._unseen = [each for each in self._unseen if each[0]["file"] != change["file"]]  # of an older version

    def _forget(self, seqs: range | set[int]) -> None:
        """What left the window still allows an edit, which must quote the file, but no overwrite."""
        for key, known in self.seen.items():
            if any(seq in seqs for seq in known.sources):
                self.seen[key] = Observation(known.version)

"""What is cached of sessions changes no result, whether it is there, stale, damaged or gone."""

import json
import os
import shutil

import pytest

from dsh_acp.errors import StoreError
from dsh_acp.testing import call, say, together
from dsh_providers.store.frames import COMPRESSED
from dsh_providers.store.log_file import read_log

CALLS = 400  # enough events for a shortcut


def long_session(desk):
    desk.file("a.txt", "alpha\n")
    editor = desk.open()
    reads = [call("read", file_path="a.txt", limit=n + 1) for n in range(CALLS)]
    desk.server.script = [together(say("Reading."), *reads[n : n + 20]) for n in range(0, CALLS, 20)]
    editor.prompt("Read it all.")
    editor.close()
    return editor.session


def reopened(desk, session):
    """Return the replayed thread, the meter and the next request. The log is left as it was."""
    log = desk.home / "sessions" / session / COMPRESSED
    before = log.read_bytes()
    editor = desk.connect().open("session/load", sessionId=session)
    editor.prompt("Again.")
    editor.close(kill=True)
    log.write_bytes(before)
    return editor.calls(), editor.text(), editor.updates("usage_update")[0], desk.server.last.raw


def test_a_long_session_opens_the_same_with_any_shortcut_or_none(desk):
    session = long_session(desk)
    shortcut = desk.home / "cache/sessions/state" / session
    whole = shortcut.read_bytes()
    editor = desk.connect().open("session/load", sessionId=session)
    editor.prompt("This turn is newer than the shortcut.")
    editor.close()
    assert shortcut.read_bytes() == whole
    expected = reopened(desk, session)
    assert len(expected[0]) == CALLS
    assert b"newer than the shortcut" in expected[-1]
    shortcut.write_bytes(whole[:-40] + b"x" * 40)
    assert reopened(desk, session) == expected
    shortcut.unlink()
    assert reopened(desk, session) == expected


def test_a_shortcut_is_used_but_hides_no_damage(desk):

    session = long_session(desk)
    log = desk.home / "sessions" / session / COMPRESSED
    shortcut = desk.home / "cache/sessions/state" / session
    found = read_log(log, shortcut)
    assert found.cached == len(found.session.entries)
    assert found.session.events == read_log(log, None).session.events
    data = log.read_bytes()
    log.write_bytes(data[:100] + bytes(20) + data[120:])
    with pytest.raises(StoreError, match="is damaged"):
        read_log(log, shortcut)


def test_lists_and_searches_follow_the_logs_and_a_deleted_session_leaves_nothing(desk):
    desk.patch("- {id: session-persistence-jsonl, config: {compression: none}}")
    first = desk.record("Feed the zebra.")
    template = (desk.home / "sessions" / first / "session.jsonl").read_text()

    def store(name, animal, time):
        log = desk.home / "sessions" / name / "session.jsonl"
        log.parent.mkdir(exist_ok=True)
        log.write_text(template.replace(first, name).replace("zebra", animal))
        os.utime(log, (time, time))

    def results():
        listed = json.loads(desk.run("sessions", "list", "--json").stdout)
        return {each["id"]: each["title"] for each in listed}, desk.run("sessions", "search", "OKAPI").stdout

    for number in range(60):
        store(f"s{number}", "okapi" if number == 7 else "goat", 10**9 + number)
    titles, found = results()
    assert (len(titles), titles["s7"], found.count("Feed the okapi.")) == (61, "Feed the okapi.", 2)
    assert results() == (titles, found)
    cached = [path for path in (desk.home / "cache").rglob("s*") if path.is_file()]
    assert len(cached) > 60
    for path in cached:
        path.write_bytes(path.read_bytes()[:-3] + b"xxx")
    assert results() == (titles, found)

    store("s8", "okapi", 10**9 + 100)
    shutil.rmtree(desk.home / "sessions/s9")
    desk.run("sessions", "delete", "s7")
    assert not list((desk.home / "cache").rglob("s7"))
    titles, found = results()
    assert (len(titles), titles["s8"], found.split()[0]) == (59, "Feed the okapi.", "s8")
    assert not list((desk.home / "cache").rglob("s9"))

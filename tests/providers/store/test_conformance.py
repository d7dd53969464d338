"""What every store must do."""

import json
import threading

import anyio
import pytest
import yaml

from dsh_acp.errors import SessionNotFound, StoreError
from dsh_acp.session.log import Session, new_header
from dsh_acp.testing import call, say
from dsh_providers.store.jsonl import FileStore
from dsh_providers.store.postgres import PostgresConfig, PostgresStore
from support.commands import eventually
from support.editor import Refused
from support.model_server import chunk, stream
from support.postgres import PATCH

pytestmark = pytest.mark.anyio


@pytest.fixture(params=["jsonl", "postgres"])
def dsn(request):
    return request.getfixturevalue("postgres").new_database() if request.param == "postgres" else None


@pytest.fixture
async def stores(dsn, tmp_path):
    """Two on the same data, as two processes have."""
    if not dsn:
        yield [FileStore(tmp_path, "session.jsonl.zstd") for _ in range(2)]
        return
    both = [PostgresStore(PostgresConfig(dsn=dsn)) for _ in range(2)]
    yield both
    for store in both:
        await store.close()


@pytest.fixture
def desk(desk, dsn):
    if dsn:
        desk.patch(PATCH)
        desk.env["DSH_POSTGRES_DSN"] = dsn
    return desk


async def begin(store, name="s", prompt="Hello", **links):
    session = Session(new_header("/my work", name, **links))
    writer = store.create(session.header)
    await writer.append([session.append("user/message", content=[{"type": "text", "text": prompt}], source="user")])
    return session, writer


async def test_a_log_comes_back_exactly(stores):
    session, writer = await begin(stores[0], prompt="a\0'; DROP TABLE dsh_events; --")
    odd = ["\0", "é\u2028😀", "\\u0000 %s {}", 10**30, 0.1, {"z": None, "a": [True]}, "x" * 5_000_000]
    await writer.append([session.append("plugin/own", value=value) for value in odd])
    await writer.append([session.append("plugin/own", number=number) for number in range(5000)])
    found = await stores[1].read("s")
    await writer.close()
    assert json.dumps([found.header, found.events]) == json.dumps([session.header, session.events])


async def test_nothing_is_stored_before_the_first_append(stores):
    await stores[0].create(new_header("/w", "s")).close()
    assert await stores[1].list() == []


async def test_a_reopened_log_grows(stores):
    await (await begin(stores[0]))[1].close()
    session, writer = await stores[1].open("s")
    await writer.append([session.append("next")])
    await writer.close()
    assert [(each.seq, each.type) for each in (await stores[0].read("s")).events] == [(0, "user/message"), (1, "next")]


async def test_one_writer_at_a_time(stores):
    _, writer = await begin(stores[0])
    for attempt in (stores[0].open, stores[1].open, stores[1].delete, lambda _: begin(stores[1])):
        with pytest.raises(StoreError, match="open in another"):
            await attempt("s")
    await (await begin(stores[1], "other"))[1].close()
    await writer.close()
    await (await stores[1].open("s"))[1].close()


async def test_a_new_session_never_replaces_a_stored_one(stores):
    session, writer = await begin(stores[0])
    await writer.close()
    with pytest.raises(StoreError):
        await begin(stores[1], prompt="Other")
    assert (await stores[0].read("s")).events == session.events


async def test_the_list_is_newest_first_with_titles_and_parents(stores):
    written = []
    for name, links in (("a", {}), ("b", {"parent": "a"}), ("c", {})):
        written.append(await begin(stores[0], name, f"About {name}", **links))
        await anyio.sleep(0.02)
    await written[0][1].append([written[0][0].append("next")])
    listed = [(each.id, each.title, each.cwd, each.parent) for each in await stores[1].list()]
    for _, writer in written:
        await writer.close()
    assert listed == [(name, f"About {name}", "/my work", "a" if name == "b" else None) for name in "acb"]


@pytest.mark.parametrize("name", ["s", "nothing", "../s", "", "s\0", "%"])
async def test_what_is_deleted_or_never_was_is_not_found(stores, name):
    await (await begin(stores[0]))[1].close()
    await stores[1].delete("s")
    for method in (stores[0].read, stores[0].open, stores[0].delete):
        with pytest.raises(SessionNotFound):
            await method(name)
    assert await stores[0].list() == []


async def test_a_newer_format_is_refused_by_name_and_hides_no_other(stores):
    writer = stores[0].create(new_header("/w", "new") | {"version": 2})
    await writer.append([])
    await writer.close()
    await (await begin(stores[0]))[1].close()
    with pytest.raises(StoreError, match=r"format version 2.*Upgrade dsh"):
        await stores[1].open("new")
    assert {each.id for each in await stores[1].list()} == {"new", "s"}


def test_the_lock_dies_with_its_process_and_the_session_goes_on(desk, dsn):
    desk.patch(json.dumps([*(yaml.safe_load(PATCH) if dsn else ()), {"id": "session-sharing", "disabled": True}]))
    first, second, gate = desk.open(), desk.connect(), threading.Event()
    desk.server.script = [call("write", file_path="a.txt", content="a"), stream(chunk(content="Half"), gate)]
    first.start_prompt("Begin.")
    eventually(first.text)
    with pytest.raises(Refused, match="open in another"):
        second.open("session/load", sessionId=first.session)
    first.close(kill=True)
    gate.set()
    second.open("session/load", sessionId=first.session)
    assert (second.text("user_message_chunk"), second.calls()[0]["status"]) == ("Begin.", "completed")
    assert second.prompt() == "end_turn" and desk.run("sessions", "verify").returncode == 0


def test_the_sessions_command(desk):
    desk.server.script = [say("Über pears.")]
    one = desk.record("Tell me.")
    (listed,) = json.loads(desk.run("sessions", "list", "--json").stdout)
    assert (listed["id"], listed["title"], listed["cwd"]) == (one, "Tell me.", str(desk.workspace))
    for arguments in (["show", one], ["search", "über"], ["export", one, "--format", "html"]):
        assert "Über pears." in desk.run("sessions", *arguments).stdout
    assert desk.run("replay", one).returncode == 0
    assert [desk.run("sessions", "delete", one).returncode for _ in range(2)] == [0, 2]


async def test_a_closed_writer_refuses_and_cuts_nothing_off(stores):
    session = Session(new_header("/my work", "s"))
    old = stores[0].create(session.header)
    await old.append([session.append("first")])
    await old.close()
    reopened, new = await stores[1].open("s")
    await new.append([reopened.append("second")])
    await new.close()
    with pytest.raises(StoreError, match="was closed"):
        await old.append([session.append("late")])
    assert [event.type for event in (await stores[0].read("s")).events] == ["first", "second"]

import json
from contextlib import suppress
from pathlib import Path

import pytest

from dsh_acp.errors import StoreError
from dsh_acp.session.log import Session, new_header
from dsh_acp.testing import call
from dsh_providers.store.postgres import PostgresConfig, PostgresStore
from support.commands import bash
from support.editor import Refused
from support.postgres import PASSWORD, PATCH, query
from support.relay import Relay

pytestmark = pytest.mark.anyio
DISCONNECT = (
    "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
    "WHERE application_name LIKE 'dsh %' AND datname = current_database()"
)


@pytest.fixture
def dsn(postgres):
    return postgres.new_database()


@pytest.fixture
def desk(desk, dsn):
    desk.patch(PATCH)
    desk.env["DSH_POSTGRES_DSN"] = dsn
    return desk


def test_while_the_server_is_down_nothing_runs_and_then_the_session_goes_on(desk, postgres):
    def crash_then_write(request):
        postgres.crash()
        return call("write", file_path="a.txt", content="a")

    editor, desk.server.script = desk.open(), [crash_then_write]
    try:
        for prompt in ("One.", "Two."):
            with pytest.raises(Refused, match="PostgreSQL"):
                editor.prompt(prompt)
    finally:
        postgres.start()
    assert len(desk.server.requests) == 1 and not (desk.workspace / "a.txt").exists()
    assert editor.prompt("Three.") == "end_turn"
    shown = desk.run("sessions", "show", editor.session).stdout
    assert "One." in shown and "Three." in shown and desk.run("sessions", "verify").returncode == 0


def test_a_writer_that_lost_its_lock_never_writes_over_the_next(desk, dsn):
    editor = desk.open()
    editor.prompt("One.")
    assert (True,) in query(dsn, DISCONNECT)
    assert desk.run("--session", editor.session, "Elsewhere.").returncode == 0
    with pytest.raises(Refused, match="continued or deleted elsewhere"):
        editor.prompt("Late.")
    shown = desk.run("sessions", "show", editor.session).stdout
    assert "Elsewhere." in shown and "Late." not in shown
    editor.open("session/fork")
    assert editor.prompt() == "end_turn" and b"Late." in desk.server.last.raw


@pytest.mark.parametrize("fault", ["cut", "first answer lost", "later answer lost"])
async def test_a_broken_network_neither_loses_nor_doubles_an_event(postgres, dsn, fault):
    with Relay(postgres.port) as relay:
        store = PostgresStore(PostgresConfig(dsn=dsn.replace(f":{postgres.port}/", f":{relay.port}/")))
        session = Session(new_header("/w", "s"))
        writer, waiting = store.create(session.header), []
        relay.lose_answer_to = {"first answer lost": b"mark-0", "later answer lost": b"mark-1"}.get(fault)
        for number in range(3):
            waiting.append(session.append(f"mark-{number}"))
            with suppress(StoreError):  # they are offered again
                await writer.append(waiting)
                waiting = []
            if fault == "cut":
                relay.cut()
        assert (await store.read("s")).events == session.events and len(relay.pairs) > 2
        await store.close()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda dsn: dsn.replace(PASSWORD, PASSWORD + "x"), "password authentication failed"),
        (lambda dsn: dsn.replace(PASSWORD, f"a@{PASSWORD}"), "@ as %40"),
        (lambda dsn: dsn.replace(PASSWORD, f"%zz{PASSWORD}"), "not a connection string"),
        (lambda dsn: dsn + PASSWORD, "does not exist"),
        (lambda dsn: "", "Set DSH_POSTGRES_DSN"),
    ],
)
def test_a_wrong_address_is_named_without_its_password(desk, dsn, change, cause):
    desk.env["DSH_POSTGRES_DSN"] = change(dsn)
    done = desk.run("Go.")
    assert done.returncode == 1 and cause in done.stderr and PASSWORD not in done.stderr
    assert not desk.server.requests


def test_no_command_or_dump_sees_the_password(desk, dsn):
    desk.patch(PATCH + f"- {{id: session-persistence-postgres, config: {{dsn: '{dsn}'}}}}")
    desk.server.script = [bash("env")]
    desk.open().prompt()
    assert b"DSH_HOME=" in desk.server.last.raw
    assert PASSWORD not in desk.server.last.raw.decode() + desk.run("--profile", "acp", "--dump-config").stdout


async def test_a_database_that_cannot_be_used_is_refused(postgres, dsn):
    await (store := PostgresStore(PostgresConfig(dsn=dsn))).list()
    await store.close()
    query(dsn, "UPDATE dsh_schema SET version = 2")
    latin = postgres.new_database("ENCODING LATIN1 TEMPLATE template0")
    for each, cause in ((dsn, "schema version 2"), (latin, "Create one in UTF8")):
        with pytest.raises(StoreError, match=cause):
            await PostgresStore(PostgresConfig(dsn=each)).list()


def test_version_1_of_the_tables_opens_and_goes_on(desk, dsn):
    query(dsn, (Path(__file__).parents[2] / "fixtures/schema-1.sql").read_text("utf-8"))
    assert "Grüß dich" in desk.run("sessions", "list").stdout
    assert desk.run("--session", "old", "Again.").returncode == 0 and "Grüß dich" in desk.server.last.raw.decode()


def test_a_lost_row_is_reported(desk, dsn):
    session = desk.record()
    query(dsn, "DELETE FROM dsh_events WHERE seq = 2")
    done = desk.run("--session", session, "Again.")
    assert done.returncode == 1 and "has lost events" in done.stderr


def test_copying_adds_what_is_lacking_and_replaces_nothing(desk):
    def copy(*arguments):
        done = desk.run("sessions", "copy", *arguments)
        return done.returncode, done.stdout + done.stderr

    def export(patch):
        desk.patch(patch)
        return desk.run("sessions", "export", session, "--format", "jsonl").stdout

    desk.server.script = [call("subagent", description="Look", prompt="Look.")]
    session = desk.record("One.")
    assert copy("--to", "jsonl", session)[1].count("copied") == 2  # with the subagent's
    assert copy("--to", "JSONL", "--all")[1].count("is there already") == 2
    desk.run("--session", session, "Two.")
    assert copy("--to", "jsonl", session)[1].startswith(f"{session}  brought up to date")
    assert export(PATCH) == export("")
    desk.run("--session", session, "Only here.")
    before = export(PATCH)
    desk.run("--session", session, "Only there.")
    status, said = copy("--from", "jsonl", session)
    assert status == 1 and "different history" in said and export(PATCH).startswith(before)
    assert copy("--to", "mongo", session)[0] == copy(session)[0] == copy("--to", "jsonl", "none")[0] == 2


def test_sessions_from_another_machines_folder_are_listed_under_ours(desk):
    session = desk.record()
    folders = json.dumps({f"{desk.root}/my *": "~/shop"})
    desk.patch(PATCH + f"- {{id: session-persistence-postgres, config: {{folders: {folders}}}}}")
    (listed,) = desk.connect().request("session/list", cwd=f"{desk.root}/user/shop")["sessions"]
    assert listed["sessionId"] == session

"""One connection to PostgreSQL, made when it is needed and again when it was lost."""

from __future__ import annotations

import importlib
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import anyio

from dsh_acp.errors import StoreError
from dsh_acp.text.encoding import digest
from dsh_acp.text.secrets import masked_as

if TYPE_CHECKING:
    from psycopg import AsyncConnection

T = TypeVar("T")

VARIABLE = "DSH_POSTGRES_DSN"  # no child gets a variable with such a name
SCHEMA_VERSION = 1
SCHEMA_LOCK = int.from_bytes(b"dsh-acp")
SCHEMA = f"""
    CREATE TABLE IF NOT EXISTS dsh_sessions (
        id text PRIMARY KEY, header text NOT NULL, title text NOT NULL,
        length integer NOT NULL, updated_at bigint NOT NULL
    );
    CREATE TABLE IF NOT EXISTS dsh_events (
        session text REFERENCES dsh_sessions ON DELETE CASCADE, seq integer, record text NOT NULL,
        PRIMARY KEY (session, seq)
    );
    CREATE TABLE IF NOT EXISTS dsh_schema AS SELECT {SCHEMA_VERSION} AS version
"""
# Each end gives up on a silent peer within half a minute. At the server's end, that frees the lock.
DEFAULTS = {
    "connect_timeout": 10,
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,
    "fallback_application_name": f"dsh {os.getpid()} on {os.uname().nodename}",
}
SETTINGS = """
    SET tcp_keepalives_idle = 15; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
    SET tcp_user_timeout = 25000;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""
# The table's id keeps the locks of two schemas apart.
LOCK = """
    SELECT pg_try_advisory_lock(%s::bigint # 'dsh_sessions'::regclass::oid::bigint), pid, backend_start
    FROM pg_stat_get_activity(pg_backend_pid())
"""
HOLDER = """
    SELECT application_name FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND datname = current_database()
    AND (classid::bigint << 32 | objid::bigint) = %s::bigint # 'dsh_sessions'::regclass::oid::bigint
"""
EVICT = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid = %s AND backend_start = %s"
LOCK_TRIES = 20  # a connection that has just closed takes a moment to lose its lock
LOCK_PAUSE = 0.05  # seconds


class Database:
    def __init__(self, dsn: str) -> None:
        self._dsn = dsn
        self._busy = anyio.Lock(fast_acquire=True)
        self._connection: AsyncConnection[Any] | None = None
        self._parts: Mapping[str, Any] = {}
        self._holder: Sequence[object] = ()  # the server's process that last held our lock
        self.locked = False

    async def run(self, what: str, action: Callable[[], Awaitable[T]]) -> T:
        """Do some queries. They are repeated once if the connection was lost, and any failure gives up the lock."""
        async with self._busy:
            if not self._parts:
                self._parts = await anyio.to_thread.run_sync(_read_dsn, self._dsn)
            import psycopg

            try:
                if connection := self._connection:
                    try:
                        return await action()
                    except psycopg.Error:
                        if not connection.broken:
                            raise
                        self.close()
                await self._connect()
                return await action()
            except BaseException as error:
                self.close()
                if isinstance(error, psycopg.Error):
                    cause = self._masked(error.diag.message_primary or str(error))
                    raise StoreError(f"Cannot {what} in PostgreSQL: {cause}. Try again once that is mended.") from None
                raise

    async def query(self, text: str, values: Sequence[object] | Mapping[str, object] | None = None) -> list[Any]:
        if self._connection is None:
            raise StoreError("The store was closed.")
        cursor = await self._connection.execute(text, values)
        return await cursor.fetchall() if cursor.description else []

    async def lock(self, name: str) -> bool:
        """Take a lock that lasts as long as this connection."""
        if self._holder:  # the server may not know yet that we lost that connection
            await self.query(EVICT, self._holder)
        for _ in range(LOCK_TRIES):
            ((self.locked, *holder),) = await self.query(LOCK, [_lock_number(name)])
            if self.locked:
                self._holder = holder
                break
            await anyio.sleep(LOCK_PAUSE)
        return self.locked

    async def holder_of(self, name: str) -> str:
        """Name the process and the machine that hold a lock, as that connection calls itself."""
        return "".join(holder for (holder,) in await self.query(HOLDER, [_lock_number(name)]))

    def close(self) -> None:
        if self._connection:
            self._connection.pgconn.finish()
        self._connection = None
        self.locked = False

    async def _connect(self) -> None:
        from psycopg import AsyncConnection

        parts: dict[str, Any] = {**DEFAULTS, **self._parts, "client_encoding": "utf8"}
        self._connection = await AsyncConnection.connect(autocommit=True, **parts)
        if (encoding := self._connection.info.parameter_status("server_encoding")) not in ("UTF8", "SQL_ASCII"):
            raise StoreError(f"The database is in {encoding}, which cannot hold all text. Create one in UTF8.")
        await self.query(SETTINGS)
        if await self.query("SELECT 1 WHERE to_regclass('dsh_schema') IS NULL"):
            await self.query("SELECT pg_advisory_lock(%s)", [SCHEMA_LOCK])  # `IF NOT EXISTS` alone is a race
            await self.query(SCHEMA)
            await self.query("SELECT pg_advisory_unlock(%s)", [SCHEMA_LOCK])
        for (version,) in await self.query("SELECT version FROM dsh_schema WHERE version > %s", [SCHEMA_VERSION]):
            raise StoreError(
                f"The database is in schema version {version}, and this dsh knows up to version {SCHEMA_VERSION}. "
                "Upgrade dsh to use it."
            )

    def _masked(self, message: str) -> str:
        """With each part of the connection string replaced by its name: a typo can put a password in any of them."""
        masks = {
            part: f"<{name}>" for name, value in self._parts.items() for part in (value, *value.split(",")) if part
        }
        line = " ".join(message.split("\n")[0].split()).rstrip(".")
        return masked_as(line, masks)


def _lock_number(name: str) -> int:
    return int(digest(name)[:15], 16)


def _read_dsn(configured: str) -> Mapping[str, Any]:
    dsn = configured.strip() or os.environ.get(VARIABLE, "").strip()
    where = "dsn" if configured else VARIABLE
    if not dsn:
        raise StoreError(f"No database is named. Set {VARIABLE}, or dsn in the row session-persistence-postgres.")
    try:
        psycopg = importlib.import_module("psycopg")
    except ImportError:
        raise StoreError("The PostgreSQL store needs psycopg. Install dsh with its extra: dsh-acp[postgres].") from None
    try:
        parts: Mapping[str, Any] = psycopg.conninfo.conninfo_to_dict(dsn)
    except (psycopg.Error, UnicodeError):  # its message quotes the string
        parts = {}
    spilt = "://" in dsn and any("@" in parts.get(name, "") for name in ("host", "port", "dbname"))
    if not parts or spilt or not dsn.replace("\n", "").isprintable():
        raise StoreError(
            f"{where} is not a connection string like postgresql://USER:PASSWORD@HOST/DATABASE. "
            "In a password, write % as %25, @ as %40, / as %2F and a space as %20."
        )
    return parts

"""A real PostgreSQL server on loopback."""

import itertools
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from .programs import free_port, need

PASSWORD = "hunter2-0123"
PATCH = "- {id: session-persistence-jsonl, disabled: true}\n- {id: session-persistence-postgres, disabled: false}\n"


class Postgres:
    def __init__(self, folder):
        self.folder, self.port, self._numbers = folder, free_port(), itertools.count()

    def call(self, program, *arguments):
        owner = {"user": self.folder.stat().st_uid} if os.geteuid() == 0 else {}
        subprocess.run([need(program), *arguments], cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **owner)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k ''"
        self.call("pg_ctl", "start", "-D", "data", "-l", "log", "-o", options)

    def crash(self):
        self.call("pg_ctl", "stop", "-D", "data", "-m", "immediate")

    def dsn(self, database="postgres", port=None):
        return f"postgresql://dsh:{PASSWORD}@127.0.0.1:{port or self.port}/{database}"

    def new_database(self, options=""):
        name = f"db{next(self._numbers)}"
        query(self.dsn(), f"CREATE DATABASE {name} {options}")
        return self.dsn(name)


def query(dsn, text):
    with psycopg.connect(dsn, autocommit=True) as connection:
        cursor = connection.execute(text)
        return cursor.fetchall() if cursor.description else []


@contextmanager
def running_postgres():
    need("initdb")
    with tempfile.TemporaryDirectory() as name:
        server = Postgres(Path(name))
        if os.geteuid() == 0:  # it refuses to run as root
            shutil.chown(name, "nobody")
        (server.folder / "password").write_text(PASSWORD)
        options = "-D data -U dsh --pwfile password -A scram-sha-256 -E UTF8 --no-locale --no-sync"
        server.call("initdb", *options.split())
        server.start()
        try:
            yield server
        finally:
            server.crash()

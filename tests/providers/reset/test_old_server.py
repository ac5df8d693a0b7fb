"""PostgreSQL past transaction 2^31, where frozen rows carry ids that look new again."""

import socket
import subprocess
from contextlib import closing, contextmanager

import pytest

from storeproof.providers.api.base import Settings
from storeproof.providers.backends.postgres import local_server
from storeproof.providers.lifecycle.namespace_cache import NamespaceCache
from storeproof.providers.servers import local
from tests.providers.backends import execute, new_name, provider_for
from tests.providers.reset.shop import Bench, Shop, commit
from tests.support.servers import live

XIDS_PER_FILE = 1 << 20
LEAP = 1100 * XIDS_PER_FILE
"""Twice this is past 2^31. One leap that far would trip the server's guard against wraparound."""


@pytest.fixture(scope="module")
def old_server():
    live("STOREPROOF_POSTGRES")  # Where there is a server, there are its programs.
    programs, account = local_server._binaries(Settings("postgres")), local.unprivileged_account()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"postgresql://postgres:old-server-pw@127.0.0.1:{port}"
    root = provider_for("postgres", f"{url}/postgres").base
    with local._folder("PostgreSQL", account) as folder:
        data = folder / "data"

        def run(program, *arguments):
            command = [programs / program, "-D", data, *arguments]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL, cwd=folder, **account)

        @contextmanager
        def running():
            options = f"-h 127.0.0.1 -p {port} -k '' -c fsync=off -c autovacuum=off"
            run("pg_ctl", "start", "-o", options)
            try:
                execute(root, "ALTER DATABASE template0 ALLOW_CONNECTIONS true")
                yield
            finally:
                run("pg_ctl", "stop")

        def freeze():
            for database in "postgres", "template0", "template1":
                execute(root.set(database=database), "VACUUM FREEZE")

        server = local_server.LocalPostgres(programs / "postgres")
        server.initialise(data)
        server.prepare(folder, port, "old-server-pw")
        with running():
            execute(
                root,
                "CREATE SCHEMA spare",
                "CREATE EXTENSION citext",
                "CREATE TABLE spare.reference AS SELECT 7 AS n",
                "ALTER EXTENSION citext ADD TABLE spare.reference",
            )
            freeze()
        for xid in LEAP, 2 * LEAP:
            run("pg_resetwal", "-x", str(xid))
            status = data / "pg_xact" / f"{xid // XIDS_PER_FILE:04X}"
            subprocess.run(["truncate", "-s", "256K", status], check=True, **account)
            with running():
                freeze()
        with running():
            yield f"{url}/postgres"


def test_a_new_table_goes_and_the_public_schema_stays(old_server):
    with closing(NamespaceCache(provider_for("postgres", old_server), new_name)) as pool:
        bench = Bench(pool, Shop())
        looks_new = "SELECT age(xmin) < 0 FROM pg_namespace WHERE nspname = 'public'"
        assert commit(bench.engine, looks_new) == [(True,)]

        for statement in "CREATE TABLE own (n int)", "DELETE FROM perks", "CREATE SCHEMA own":
            commit(bench.engine, statement)
            assert bench.reset(rebuilds=False) == []


def test_what_a_disposable_database_already_had_stays(old_server):
    provider = provider_for("postgres", old_server, disposable=True)
    with closing(NamespaceCache(provider, new_name)) as pool:
        commit(pool.take(None).engine, "INSERT INTO spare.reference VALUES (8)")

        pool.reset(None)

    assert execute(provider.base, "SELECT min(n) FROM spare.reference") == [(7,)]

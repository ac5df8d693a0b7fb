"""What watching a driver costs: `python benchmarks/drivers.py`. Exits 1 if the target is missed.

Two processes read one row by its primary key from a local PostgreSQL, taking turns. One is a
Storeproof test, guarded and watched. The other is never patched.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from multiprocessing.connection import Listener
from pathlib import Path

from tabulate import tabulate

from storeproof import Settings
from storeproof.providers.backends.postgres.provider import Postgres

TARGET = 1.15
TURNS = 60
WORKLOAD = """
import asyncio, os, time
from multiprocessing.connection import Client
import asyncpg, psycopg, psycopg2
from sqlalchemy import create_engine, make_url, text

SQL, READS = "SELECT name FROM users WHERE id = %s", 200


def serve(dsn):
    first = psycopg.connect(dsn, autocommit=True)
    first.execute("CREATE TABLE users AS SELECT generate_series(1, 1000) id, 'name' AS name")
    first.execute("ALTER TABLE users ADD PRIMARY KEY (id)")
    second = psycopg2.connect(dsn)
    second.autocommit = True
    loop = asyncio.new_event_loop()
    third = loop.run_until_complete(asyncpg.connect(dsn))
    url = make_url(dsn).set(drivername="postgresql+psycopg")
    fourth = create_engine(url, isolation_level="AUTOCOMMIT").connect()
    query = text(SQL.replace("%s", ":id"))

    def on_cursor(cursor):
        for id in range(READS):
            cursor.execute(SQL, [id])
            cursor.fetchone()

    async def on_asyncpg():
        for id in range(READS):
            await third.fetchrow("SELECT name FROM users WHERE id = $1", id)

    clients = {
        "psycopg": lambda: on_cursor(first.cursor()),
        "psycopg2": lambda: on_cursor(second.cursor()),
        "asyncpg": lambda: loop.run_until_complete(on_asyncpg()),
        "SQLAlchemy": lambda: [fourth.scalar(query, {"id": id}) for id in range(READS)],
    }
    with Client(os.environ["BENCHMARK_SOCKET"]) as judge:
        for client in iter(judge.recv, None):
            began = time.perf_counter()
            clients[client]()
            judge.send((time.perf_counter() - began) / READS)
    fourth.close()
"""
TEST = "from workload import serve\ndef test_it(provider_db): serve(provider_db.dsn)"


def main():
    with (
        Postgres.serve(Settings("postgres", value="local")) as url,
        tempfile.TemporaryDirectory() as folder,
        Listener(f"{folder}/socket") as listener,
    ):
        Path(folder, "workload.py").write_text(WORKLOAD)
        Path(folder, "test_it.py").write_text(TEST)
        environ = {k: v for k, v in os.environ.items() if not k.startswith(("STOREPROOF_", "CI"))}
        environ |= {"STOREPROOF_POSTGRES": url, "BENCHMARK_SOCKET": listener.address}
        commands = (
            ["-c", "import os, workload; workload.serve(os.environ['STOREPROOF_POSTGRES'])"],
            ["-m", "pytest", "-q", "-k", "postgres"],
        )
        children, channels = [], []
        for command in commands:
            options = {"cwd": folder, "env": environ, "stdout": subprocess.DEVNULL}
            children.append(subprocess.Popen([sys.executable, *command], **options))
            channels.append(listener.accept())
        rows = [measure(c, channels) for c in ("psycopg", "psycopg2", "asyncpg", "SQLAlchemy")]
        for channel, child in zip(channels, children, strict=True):
            channel.send(None)
            child.wait()
    print(tabulate(rows, ["Client", "µs unpatched", "µs patched", "Ratio"], floatfmt=".2f"))
    sys.exit(max(row[3] for row in rows) > TARGET)


def measure(client, channels):
    turns = [[c.send(client) or c.recv() * 1e6 for c in channels] for _ in range(TURNS)]
    unpatched, patched = map(statistics.median, zip(*turns, strict=True))
    return client, unpatched, patched, statistics.median(after / before for before, after in turns)


if __name__ == "__main__":
    main()

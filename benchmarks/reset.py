"""What a clean database costs for each test, against the usual ways of getting one.

    pip install pytest-postgresql
    python benchmarks/reset.py [postgres] [sqlite] [wide] [flat]

It starts a PostgreSQL server with default settings from the binaries on this machine. Each strategy
is a pytest process of its own. They take turns of a few tests, so that noise falls on all alike.
"""

import argparse
import json
import os
import platform
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from statistics import median
from unittest.mock import patch

import reset_workload as workload
from sqlalchemy import NullPool, create_engine
from sqlalchemy.orm import Session

from storeproof.providers.base import Settings
from storeproof.providers.namespace_cache import NamespaceCache
from storeproof.providers.postgres import local_server as local
from storeproof.providers.postgres.provider import Postgres

NAMES = {
    "storeproof": "Storeproof",
    "template": "pytest-postgresql, template database",
    "truncate": "TRUNCATE",
    "rollback": "outer rollback",
    "create_all": "create_all on a new file",
}


@contextmanager
def default_server():
    """As STOREPROOF_POSTGRES=local starts one, but without its settings for speed."""
    on_loopback = ("listen_addresses=127.0.0.1", "unix_socket_directories=")
    settings = Settings("postgres", "STOREPROOF_POSTGRES", "local")
    with patch.object(local, "_SERVER_SETTINGS", on_loopback), Postgres.serve(settings) as value:
        yield Postgres(Settings("postgres", settings.variable, value))


def execute(url, sql):
    engine = create_engine(url, isolation_level="AUTOCOMMIT", poolclass=NullPool)
    with engine.connect() as connection:
        connection.exec_driver_sql(sql)


def new_database(server):
    name = f"benchmark_{secrets.token_hex(4)}"
    execute(server.base, f"CREATE DATABASE {name}")
    return server.base.set(database=name).render_as_string(hide_password=False)


def plain_login(server):
    """May create databases, and is no superuser."""
    name, password = f"plain_{secrets.token_hex(4)}", secrets.token_hex(8)
    execute(server.base, f"CREATE ROLE {name} LOGIN CREATEDB PASSWORD '{password}'")
    return server.base.set(username=name, password=password).render_as_string(hide_password=False)


class Runner:
    """One strategy's pytest process."""

    def __init__(self, stack, strategy, url, tests, turn):
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        shutil.copy(workload.__file__, self.folder)
        provider = "postgres" if url else "sqlite"
        (self.folder / "pyproject.toml").write_text(
            f'[tool.pytest.ini_options]\n[tool.storeproof]\nproviders = ["{provider}"]\n'
        )
        (go, self._go), (self._done, done) = os.pipe(), os.pipe()
        job = {"strategy": strategy, "url": url, "tests": tests, "turn": turn}
        environ = {k: v for k, v in os.environ.items() if not k.startswith("STOREPROOF_")}
        environ["RESET_BENCHMARK"] = json.dumps(job | {"go": go, "done": done})
        environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        environ |= {"STOREPROOF_POSTGRES": url} if url else {}
        plugin = {"storeproof": "storeproof.plugin", "template": "pytest_postgresql.plugin"}
        command = [sys.executable, "-m", "pytest", "-qx", "reset_workload.py"]
        command += ["-p", "reset_workload", f"--basetemp={self.folder / 'temp'}"]
        command += ["-p", plugin[strategy]] if strategy in plugin else []
        log = stack.enter_context((self.folder / "log").open("w"))
        self._process = subprocess.Popen(
            command, cwd=self.folder, env=environ, stdout=log, stderr=log, pass_fds=(go, done)
        )
        os.close(go)
        os.close(done)
        stack.callback(os.close, self._done)
        stack.callback(self._process.wait)
        stack.callback(os.close, self._go)
        self._wait()

    def take_turn(self):
        os.write(self._go, b".")
        self._wait()

    def finish(self):
        os.write(self._go, b".")
        if self._process.wait():
            sys.exit((self.folder / "log").read_text())
        return json.loads((self.folder / "result.json").read_text())

    def _wait(self):
        if not os.read(self._done, 1):
            sys.exit((self.folder / "log").read_text())


def run(strategies, tests, turn=10):
    """`strategies` maps a label to a strategy and its URL."""
    with ExitStack() as stack:
        runners = {label: Runner(stack, *job, tests, turn) for label, job in strategies.items()}
        for _ in range(0, tests, turn):
            for runner in runners.values():
                runner.take_turn()
        return {label: runner.finish() for label, runner in runners.items()}


def show(title, times):
    """The first row is what the others are compared with."""
    print(f"\n{title:<42}{'median ms':>10}{'mean ms':>10}{'ratio':>8}")
    ours = median(next(iter(times.values())))
    for label, seconds in times.items():
        # The first test also builds the schema.
        middle, mean = median(seconds), sum(seconds[1:]) / len(seconds[1:])
        print(f"  {label:<40}{middle * 1000:>10.2f}{mean * 1000:>10.2f}{middle / ours:>8.2f}")


def compare(title, strategies, tests):
    show(title, {label: result["times"] for label, result in run(strategies, tests).items()})


def postgres(server, tests):
    strategies = {
        NAMES["storeproof"]: ("storeproof", server.settings.value),
        "Storeproof, no superuser": ("storeproof", plain_login(server)),
    }
    for name in ("rollback", "truncate", "template"):
        strategies[NAMES[name]] = name, new_database(server)
    compare("PostgreSQL, per test", strategies, tests)


def sqlite(server, tests):
    strategies = {NAMES[name]: (name, None) for name in ("storeproof", "create_all")}
    compare("SQLite, per test", strategies, tests)


def wide(server, tests):
    metadata, theirs = workload.define(200), create_engine(new_database(server))
    workload.build(theirs, metadata)

    def schema(db):
        workload.build(db.engine, metadata)

    times = {NAMES["storeproof"]: [], NAMES["truncate"]: []}
    with closing(NamespaceCache(server, lambda: f"storeproof_{secrets.token_hex(8)}")) as pool:
        ours = pool.take(schema).engine
        resets = (
            (ours, lambda: pool.reset(schema)),
            (theirs, lambda: workload.truncate(theirs, metadata)),
        )
        for _ in range(max(2, tests // 10)):
            for seconds, (engine, reset) in zip(times.values(), resets, strict=True):
                with Session(engine) as session:
                    workload.work(session, metadata)
                start = time.perf_counter()
                reset()
                seconds.append(time.perf_counter() - start)
    theirs.dispose()
    show("PostgreSQL, the reset alone at 200 tables", times)


def flat(server, tests):
    """pytest itself keeps every report, so outer rollback shows what growth is not ours."""
    strategies = {
        "Storeproof on PostgreSQL": ("storeproof", server.settings.value),
        "Storeproof on SQLite": ("storeproof", None),
        "outer rollback on PostgreSQL": ("rollback", new_database(server)),
    }
    print(f"\n{'5,000 tests, by the thousand':<32}{'median ms':>30}{'MB at its end':>30}")
    for label, result in run(strategies, 5000, turn=50).items():
        times = (median(result["times"][start : start + 1000]) for start in range(0, 5000, 1000))
        columns = [f"{seconds * 1000:6.1f}" for seconds in times]
        columns += [f"{size / 1e6:6.0f}" for size in result["memory"][20::20]]
        print(f"  {label:<30}{''.join(columns)}")


def main():
    parts = {part.__name__: part for part in (postgres, sqlite, wide, flat)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="part", help=", ".join(parts))
    parser.add_argument("--tests", type=int, default=200, help="for each strategy")
    options = parser.parse_args()
    if set(options.parts) - set(parts) or options.tests < 2:
        parser.error(f"give at least 2 tests, and any of: {', '.join(parts)}")
    with default_server() as server:
        print(f"{server.identify()}, Python {platform.python_version()}, {os.cpu_count()} cores")
        for name in options.parts or parts:
            parts[name](server, options.tests)


if __name__ == "__main__":
    main()

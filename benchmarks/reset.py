"""What a clean database costs for each test, against the usual ways of getting one.

    pip install pytest-postgresql psutil
    python benchmarks/reset.py [postgres] [sqlite] [wide] [seeds] [migrations] [flat]

It starts a PostgreSQL server with default settings from the binaries on this machine. Each strategy
is a pytest process of its own. They take turns of a few tests, so that noise falls on all alike.
With no argument it runs every part but `flat`.
"""

import argparse
import json
import os
import platform
import random
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from itertools import product
from pathlib import Path
from statistics import fmean, median
from unittest.mock import patch

import reset_workload as workload
from sqlalchemy import NullPool, create_engine
from sqlalchemy.orm import Session

from storeproof import alembic
from storeproof.providers.api.base import Settings
from storeproof.providers.backends.postgres import local_server as local
from storeproof.providers.backends.postgres.provider import Postgres
from storeproof.providers.lifecycle.namespace_cache import NamespaceCache

NAMES = {
    "storeproof": "Storeproof",
    "template": "pytest-postgresql, template database",
    "truncate": "TRUNCATE",
    "rollback": "outer rollback",
    "create_all": "create_all on a new file",
}
ENV = """
from alembic import context
from sqlalchemy import NullPool, create_engine

with open({runs!r}, "a") as runs:
    runs.write(".")
url = context.config.get_main_option("sqlalchemy.url")
with create_engine(url, poolclass=NullPool).connect() as connection:
    context.configure(connection=connection)
    with context.begin_transaction():
        context.run_migrations()
"""
SLOW = ("template", "truncate", "create_all")
"""These run a fifth of the tests in each turn."""
SUMMARY = []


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


def prepare(stack, job):
    """The folder, command and environment of one strategy's pytest run."""
    folder, url = Path(stack.enter_context(tempfile.TemporaryDirectory())), job["url"]
    shutil.copy(workload.__file__, folder)
    provider = "postgres" if url else "sqlite"
    (folder / "pyproject.toml").write_text(
        f'[tool.pytest.ini_options]\n[tool.storeproof]\nproviders = ["{provider}"]\n'
    )
    environ = {k: v for k, v in os.environ.items() if not k.startswith("STOREPROOF_")}
    environ |= {"RESET_BENCHMARK": json.dumps(job), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    environ |= {"STOREPROOF_POSTGRES": url} if url else {}
    plugin = {"storeproof": "storeproof.plugin", "template": "pytest_postgresql.plugin"}
    command = [sys.executable, "-m", "pytest", "-qx", "reset_workload.py"]
    command += [f"--basetemp={folder / 'temp'}"]
    command += ["-p", plugin[job["strategy"]]] if job["strategy"] in plugin else []
    return folder, command, environ


class Runner:
    """One strategy's pytest process."""

    def __init__(self, stack, tests, turn, strategy, url, options=None):
        (go, self._go), (self._done, done) = os.pipe(), os.pipe()
        if strategy in SLOW:
            tests, turn = tests // 5, turn // 5
        job = {"strategy": strategy, "url": url, "tests": tests, "turn": turn}
        job |= {"go": go, "done": done, **(options or {})}
        self.folder, command, environ = prepare(stack, job)
        command += ["-p", "reset_workload"]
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
    """`strategies` maps a label to a strategy, its URL and perhaps options."""
    tests, chance = -(-tests // turn) * turn, random.Random(0)
    with ExitStack() as stack:
        runners = {label: Runner(stack, tests, turn, *job) for label, job in strategies.items()}
        for _ in range(0, tests, turn):
            # Shuffled, since a turn pays for the disk writes of the one before it.
            for runner in chance.sample(list(runners.values()), len(runners)):
                runner.take_turn()
        return {label: runner.finish() for label, runner in runners.items()}


def show(title, times):
    """The first row is what the others are compared with."""
    print(f"\n{title:<54}{'median ms':>10}{'mean ms':>10}{'ratio':>8}")
    ours = median(next(iter(times.values())))
    for label, seconds in times.items():
        # The first test also builds the schema.
        middle, mean = median(seconds), fmean(seconds[1:] or seconds)
        print(f"  {label:<52}{middle * 1000:>10.2f}{mean * 1000:>10.2f}{middle / ours:>8.2f}")


def ratio(what, times, one, other, target=None):
    """Notes a line for the summary."""
    figure = median(times[one]) / median(times[other])
    SUMMARY.append(f"  {what:<72}{figure:>8.2f}" + (f"  (target {target})" if target else ""))


def compare(title, strategies, tests):
    times = {label: result["times"] for label, result in run(strategies, tests).items()}
    show(title, times)
    return times


def cache_on(server):
    return closing(NamespaceCache(server, lambda: f"storeproof_{secrets.token_hex(8)}"))


def timed(action, *arguments):
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def postgres(server, tests):
    ours, flushing = NAMES["storeproof"], "Storeproof, synchronous_commit on"
    strategies = {
        ours: ("storeproof", server.settings.value),
        flushing: ("storeproof", server.settings.value, {"flush": True}),
        "Storeproof, no superuser": ("storeproof", plain_login(server)),
    }
    for name in ("rollback", "truncate", "template"):
        strategies[NAMES[name]] = name, new_database(server)
    times = compare("PostgreSQL, per test", strategies, tests)
    ratio("A test against outer rollback", times, ours, NAMES["rollback"], 1.25)
    ratio("The same with synchronous_commit on", times, flushing, NAMES["rollback"])
    ratio("pytest-postgresql against Storeproof, per test", times, NAMES["template"], ours)


def seeds(server, tests):
    sizes, kinds = (1000, 10_000, 100_000), ("untouched", "one changed")
    times = {f"{size:,} seeds, {kind}": [] for kind in kinds for size in sizes}
    metadata = workload.METADATA
    with ExitStack() as stack:
        # A cache for each, so that all of them keep their connections.
        caches = {size: stack.enter_context(cache_on(server)) for size in sizes}
        schemas = {n: lambda db, n=n: workload.build(db.engine, metadata, n) for n in sizes}
        for _, kind, size in product(range(max(2, tests // 8)), kinds, sizes):
            with Session(caches[size].take(schemas[size]).engine) as session:
                if kind != "untouched":
                    workload.change_seed(session)
                workload.work(session, metadata)
            times[f"{size:,} seeds, {kind}"].append(timed(caches[size].reset, schemas[size]))
    show("PostgreSQL, the reset alone", times)
    for kind, target in zip(kinds, (3, 10), strict=True):
        what = f"The reset with 100,000 seeds against 1,000, {kind}"
        ratio(what, times, f"100,000 seeds, {kind}", f"1,000 seeds, {kind}", target)
    for size in sizes[0], sizes[-1]:
        strategies = {
            NAMES[name]: (name, new_database(server), {"seeds": size})
            for name in ("storeproof", "rollback", "template")
        }
        results = run(strategies, tests // 4 + 1)
        for start, kind in enumerate(kinds):
            times = {label: result["times"][start::2] for label, result in results.items()}
            show(f"PostgreSQL, per test, {size:,} seeds, {kind}", times)


def migrations(server, tests):
    tests = max(2, tests // 4)
    with ExitStack() as stack:
        ini = write_migrations(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        times, runs = {}, ini.with_name("runs")
        for name in ("storeproof", "rollback", "template"):
            runs.write_text("")
            job = {"strategy": name, "url": new_database(server), "tests": tests}
            folder, command, environ = prepare(stack, job | {"alembic": str(ini)})
            command += ["-p", "xdist.plugin", "-n2"]
            start = time.perf_counter()
            done = subprocess.run(command, cwd=folder, env=environ, capture_output=True, text=True)
            if done.returncode:
                sys.exit(done.stdout + done.stderr)
            label = f"{NAMES[name]}: migrated {len(runs.read_text())}x"
            times[label] = [time.perf_counter() - start]
        show(f"A whole run: 150 migrations, 2 workers, {tests} tests", times)
        ours, rollback, template = times
        ratio("A whole run on 2 workers against outer rollback", times, ours, rollback)
        ratio("pytest-postgresql against Storeproof, that whole run", times, template, ours)

        cache, schema = stack.enter_context(cache_on(server)), alembic(ini)
        built = timed(cache.take, schema)
        statements = {
            "INSERT": "INSERT INTO users (name) VALUES ('x')",
            "TRUNCATE": "TRUNCATE plans RESTART IDENTITY CASCADE",
            "ALTER": "ALTER TABLE users ADD COLUMN age int",
        }
        times = {kind: [] for kind in statements}
        for _ in range(3):
            for kind in "INSERT", "INSERT", "INSERT", "INSERT", "TRUNCATE", "ALTER":
                with cache.take(schema).engine.begin() as connection:
                    connection.exec_driver_sql(statements[kind])
                times[kind].append(timed(cache.reset, schema))
        times["the first build, with its copy"] = [built]
        show("The reset alone with 150 migrations, after", times)
        for kind in "TRUNCATE", "ALTER":
            ratio(f"The reset after {kind} against one after INSERT", times, kind, "INSERT")
        what = "Building with 150 migrations against restoring from the copy"
        ratio(what, times, "the first build, with its copy", "ALTER")


def write_migrations(folder):
    """The workload's tables, then 149 revisions that add 30 tables, their columns and indexes."""
    (folder / "versions").mkdir()
    (folder / "alembic.ini").write_text("[alembic]\nscript_location = %(here)s\n")
    (folder / "env.py").write_text(ENV.format(runs=str(folder / "runs")))
    steps = ["import reset_workload as w; w.METADATA.create_all(op.get_bind())"]
    steps[0] += "; op.execute(\"INSERT INTO plans (name) VALUES ('a'), ('b')\")"
    for number in range(149):
        table, column = f"extra{number // 5}", f"c{number}"
        sql = f"ALTER TABLE {table} ADD {column} text; CREATE INDEX ON {table} ({column})"
        if number % 5 == 0:
            sql = f"CREATE TABLE {table} (id serial PRIMARY KEY, owner int REFERENCES users)"
        steps.append(f"op.execute({sql!r})")
    for number, step in enumerate(steps):
        previous = f"r{number - 1}" if number else None
        (folder / "versions" / f"r{number}.py").write_text(
            f"from alembic import op\nrevision, down_revision = 'r{number}', {previous!r}\n"
            f"def upgrade():\n    {step}\n"
        )
    return folder / "alembic.ini"


def sqlite(server, tests):
    strategies = {NAMES[name]: (name, None) for name in ("storeproof", "create_all")}
    compare("SQLite, per test", strategies, tests)


def wide(server, tests):
    metadata, theirs = workload.define(200), create_engine(new_database(server))
    workload.build(theirs, metadata)

    def schema(db):
        workload.build(db.engine, metadata)

    times = {NAMES["storeproof"]: [], NAMES["truncate"]: []}
    with cache_on(server) as pool:
        ours = pool.take(schema).engine
        resets = (
            (ours, lambda: pool.reset(schema)),
            (theirs, lambda: workload.truncate(theirs, metadata)),
        )
        for _ in range(max(2, tests // 50)):
            for seconds, (engine, reset) in zip(times.values(), resets, strict=True):
                with Session(engine) as session:
                    workload.work(session, metadata)
                seconds.append(timed(reset))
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
    parts = {part.__name__: part for part in (postgres, sqlite, wide, seeds, migrations, flat)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="part", help=", ".join(parts))
    parser.add_argument("--tests", type=int, default=200, help="for each strategy")
    options = parser.parse_args()
    if set(options.parts) - set(parts) or options.tests < 2:
        parser.error(f"give at least 2 tests, and any of: {', '.join(parts)}")
    with default_server() as server:
        print(f"{server.identify()}, Python {platform.python_version()}, {os.cpu_count()} cores")
        for name in options.parts or list(parts)[:-1]:
            parts[name](server, options.tests)
    print("\nRatios", *SUMMARY, sep="\n")


if __name__ == "__main__":
    main()

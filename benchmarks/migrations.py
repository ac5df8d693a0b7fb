"""What `storeproof migrations` costs beside applying a history once, and how that grows.

    python benchmarks/migrations.py [--sizes 15,30,300] [PROVIDER...]

It writes an Alembic history in which every fifth migration adds a table, so the schema grows with
it. The others add a column or an index, or update rows. By default it takes SQLite and each server
whose variable is set, one at a time. Both sides are whole commands, timed by the clock.
It exits with 1 if a target is missed.
"""

import argparse
import os
import secrets
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from storeproof.config import Config
from storeproof.providers.api.base import PREFIX
from storeproof.providers.registry import resolve

MAX_RATIO = 10
"""For fifteen migrations, against `alembic upgrade head`."""
MAX_GROWTH = 1.5
"""The time for each of 300 migrations, against that for each of 30."""
ENV = """\
import os

import sqlalchemy as sa
from alembic import context

with sa.create_engine(os.environ["DATABASE_URL"]).connect() as connection:
    context.configure(connection=connection)
    with context.begin_transaction():
        context.run_migrations()
"""
REVISION = """\
import sqlalchemy as sa
from alembic import op

revision, down_revision = {revision!r}, {parent!r}


def upgrade():
    {up}


def downgrade():
    {down}
"""
CHANGES = [
    (
        'op.create_table("{t}", sa.Column("id", sa.Integer, primary_key=True), '
        'sa.Column("name", sa.String(40), nullable=False), {key})',
        'op.drop_table("{t}")',
    ),
    ('op.add_column("{t}", sa.Column("note", sa.String(80)))', 'op.drop_column("{t}", "note")'),
    ('op.create_index("ix_{t}", "{t}", ["name"])', 'op.drop_index("ix_{t}", "{t}")'),
    ('op.execute("UPDATE {t} SET note = name")', 'op.execute("UPDATE {t} SET note = NULL")'),
    (
        'op.add_column("{t}", sa.Column("size", sa.Integer, nullable=False, server_default="0"))',
        'op.drop_column("{t}", "size")',
    ),
]


def write_project(folder, size):
    versions = folder / "migrations" / "versions"
    versions.mkdir(parents=True)
    (folder / "alembic.ini").write_text("[alembic]\nscript_location = %(here)s/migrations\n")
    (folder / "migrations" / "env.py").write_text(ENV)
    settings = '[tool.storeproof.app]\nenv = { DATABASE_URL = "{url}" }\n'
    (folder / "pyproject.toml").write_text(settings)
    for number in range(size):
        table, change = divmod(number, len(CHANGES))
        key = 'sa.Column("owner", sa.Integer, sa.ForeignKey("t0.id"))' if table else ""
        up, down = (code.format(t=f"t{table}", key=key) for code in CHANGES[change])
        parent = f"r{number - 1:03}" if number else None
        text = REVISION.format(revision=f"r{number:03}", parent=parent, up=up, down=down)
        (versions / f"r{number:03}.py").write_text(text)


def timed(folder, *arguments, **variables):
    command, began = [sys.executable, "-m", *arguments], time.perf_counter()
    environ = os.environ | variables
    done = subprocess.run(command, cwd=folder, env=environ, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return time.perf_counter() - began


def applied_once(folder, entry):
    provider, namespace = entry.provider_class()(entry.settings), PREFIX + secrets.token_hex(8)
    provider.create(namespace)
    try:
        url = provider.url(namespace).render_as_string(hide_password=False)
        return timed(folder, "alembic", "upgrade", "head", DATABASE_URL=url)
    finally:
        provider.drop(namespace)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("providers", nargs="*")
    parser.add_argument("--sizes", default="15,30,300")
    given, missed = parser.parse_args(), False
    entries = resolve(Config(), os.environ).entries
    names = given.providers or [n for n, e in entries.items() if e.sql and e.status == "ready"]
    for name in names:
        seconds = {}
        for size in map(int, given.sizes.split(",")):
            with tempfile.TemporaryDirectory() as temporary:
                write_project(folder := Path(temporary), size)
                once = applied_once(folder, entries[name])
                ours = seconds[size] = timed(folder, "storeproof", "migrations", "--provider", name)
            target = f" (at most {MAX_RATIO})" if size == 15 else ""
            times = f"once {once:.1f} s, checked {ours:.1f} s, ratio {ours / once:.1f}{target}"
            print(f"{name}, {size} migrations: {times}", flush=True)
            missed |= size == 15 and ours > MAX_RATIO * once
        if {30, 300} <= set(seconds):
            growth = seconds[300] / seconds[30] / 10
            print(f"{name}: each of 300 takes {growth:.2f} times each of 30 (at most {MAX_GROWTH})")
            missed |= growth > MAX_GROWTH
    sys.exit(missed)


if __name__ == "__main__":
    main()

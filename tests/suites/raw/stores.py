"""Lease stores and outboxes on bare sqlite3 and psycopg, with native column types.

They use only what the guides name, call no `db.step` and claim no capability.
"""

import secrets
import sqlite3
from contextlib import closing, contextmanager
from dataclasses import astuple, replace
from datetime import datetime, timedelta

import psycopg

from storeproof.suites.leases import Conflict, Lease, LeaseSuite, check_names
from storeproof.suites.outbox import Entry, NotFound, OutboxSuite, Status, WrongState

TABLES = [
    """CREATE TABLE leases (key text PRIMARY KEY, owner text, token text,
        acquired_at {time}, expires_at {time}, progress bigint)""",
    """CREATE TABLE outbox (id text PRIMARY KEY, event_key text UNIQUE, payload {bytes},
        created_at {time}, status text, attempt int, claimed_by text, claimed_at {time},
        claim_expires_at {time}, sent_at {time}, error text)""",
]


class Sqlite:
    types = {"time": "text", "bytes": "blob"}
    for_update = skip_locked = ""

    def __init__(self, dsn):
        self.connection = sqlite3.connect(dsn, isolation_level=None, timeout=60)
        self.connection.execute("PRAGMA synchronous = OFF")

    def run(self, sql, *values):
        plain = [
            v.isoformat(timespec="microseconds") if isinstance(v, datetime) else v for v in values
        ]
        return self.connection.execute(sql, plain).fetchall()

    def time(self, value):
        return value and datetime.fromisoformat(value)

    @contextmanager
    def transaction(self):
        self.run("BEGIN IMMEDIATE")
        with self.connection:
            yield


class Postgres:
    types = {"time": "timestamptz", "bytes": "bytea"}
    for_update, skip_locked = "FOR UPDATE", "FOR UPDATE SKIP LOCKED"

    def __init__(self, dsn):
        self.connection = psycopg.connect(dsn, autocommit=True)
        self.transaction = self.connection.transaction

    def run(self, sql, *values):
        cursor = self.connection.execute(sql.replace("?", "%s"), values)
        return cursor.fetchall() if cursor.description else []

    def time(self, value):
        return value


def check_ttl(ttl):
    if ttl <= timedelta(0):
        raise ValueError("ttl must be positive")


class Leases:
    def __init__(self, sql, clock):
        self.sql, self.clock = sql, clock

    def acquire(self, key, owner, ttl, progress=None):
        check_names(key=key, owner=owner)
        check_ttl(ttl)
        now = self.clock()
        lease = Lease(key, owner, secrets.token_hex(16), now, now + ttl, progress)
        if not self.sql.run(
            """INSERT INTO leases VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (key) DO UPDATE
            SET owner = excluded.owner, token = excluded.token, progress = excluded.progress,
                acquired_at = excluded.acquired_at, expires_at = excluded.expires_at
            WHERE leases.expires_at <= excluded.acquired_at RETURNING key""",
            *astuple(lease),
        ):
            raise Conflict
        return lease

    def renew(self, lease, ttl, progress=None):
        check_ttl(ttl)
        change = "UPDATE leases SET expires_at = ?, progress = ?"
        if not (renewed := self.if_held(lease, change, self.clock() + ttl, progress)):
            raise Conflict
        return renewed

    def release(self, lease):
        if not self.if_held(lease, "DELETE FROM leases") and self.current(lease.key):
            raise Conflict

    def current(self, key):
        check_names(key=key)
        return self.one("SELECT * FROM leases WHERE key = ? AND expires_at > ?", key, self.clock())

    def if_held(self, lease, change, *values):
        check_names(key=lease.key, owner=lease.owner, token=lease.token)
        where = "WHERE key = ? AND owner = ? AND token = ? AND expires_at > ? RETURNING *"
        return self.one(f"{change} {where}", *values, *astuple(lease)[:3], self.clock())

    def one(self, sql, *values):
        for *names, acquired, expires, progress in self.sql.run(sql, *values):
            return Lease(*names, self.sql.time(acquired), self.sql.time(expires), progress)


class Outbox:
    LAPSED = "status = 'sending' AND claim_expires_at <= ?"

    def __init__(self, sql, clock):
        self.sql, self.clock = sql, clock

    def add(self, id, event_key, payload, ready=False):
        check_names(id=id, event_key=event_key)
        for entry in self.entries(
            """INSERT INTO outbox (id, event_key, payload, created_at, status, attempt)
            VALUES (?, ?, ?, ?, ?, 0) ON CONFLICT DO NOTHING RETURNING *""",
            *(id, event_key, payload, self.clock(), "pending" if ready else "staged"),
        ):
            return entry
        raise Conflict("the id is taken" if self.get(id) else "the event key is taken")

    def claim(self, by, limit, ttl=timedelta(minutes=5)):
        check_names(by=by)
        check_ttl(ttl)
        now = self.clock()
        return self.entries(
            f"""WITH picked AS MATERIALIZED (
                SELECT id FROM outbox WHERE status IN ('pending', 'retryable') OR {self.LAPSED}
                ORDER BY created_at LIMIT ? {self.sql.skip_locked})
            UPDATE outbox SET status = 'sending', attempt = attempt + 1, error = NULL,
                claimed_by = ?, claimed_at = ?, claim_expires_at = ?
            WHERE id IN (SELECT id FROM picked) RETURNING *""",
            *(now, self.checked(limit), by, now, now + ttl),
        )

    def mark_ready(self, id):
        return self.move(id, None, ["staged"], status=Status.PENDING)

    def mark_sent(self, id, attempt):
        return self.move(id, attempt, ["sending"], status=Status.SENT, sent_at=self.clock())

    def fail(self, id, attempt, error, retry=True):
        if retry:
            return self.move(id, attempt, ["sending"], status=Status.RETRYABLE, error=error)
        return self.move(id, attempt, ["sending", "staged"], status=Status.DEAD, error=error)

    def get(self, id, lock=""):
        check_names(id=id)
        return next(iter(self.entries(f"SELECT * FROM outbox WHERE id = ? {lock}", id)), None)

    def find(self, event_key):
        check_names(event_key=event_key)
        return next(iter(self.where("event_key = ?", event_key, 1)), None)

    def in_status(self, status, limit):
        return self.where("status = ?", status.value, limit)

    def lapsed(self, limit):
        return self.where(self.LAPSED, self.clock(), limit)

    def move(self, id, attempt, allowed, **changes):
        with self.sql.transaction():
            if (entry := self.get(id, self.sql.for_update)) is None:
                raise NotFound
            if attempt not in (None, entry.attempt):
                raise Conflict
            if entry.status not in allowed:
                raise WrongState
            entry = replace(entry, **changes)
            update = "UPDATE outbox SET status = ?, sent_at = ?, error = ? WHERE id = ?"
            self.sql.run(update, entry.status.value, entry.sent_at, entry.error, id)
        return entry

    def where(self, condition, value, limit):
        query = f"SELECT * FROM outbox WHERE {condition} LIMIT ?"
        return self.entries(query, value, self.checked(limit))

    def checked(self, limit):
        if limit < 1:
            raise ValueError("limit must be at least 1")
        return limit

    def entries(self, sql, *values):
        time = self.sql.time
        return [
            Entry(*row[:3], time(row[3]), Status(row[4]), *row[5:7], *map(time, row[7:10]), row[10])
            for row in self.sql.run(sql, *values)
        ]


def connect(db):
    return {"sqlite": Sqlite, "postgres": Postgres}[db.provider](db.dsn)


def tables(db):
    sql = connect(db)
    with closing(sql.connection):
        for table in TABLES:
            sql.run(table.format(**sql.types))


class Raw:
    providers = ["sqlite", "postgres"]
    schema = tables
    long_history = 130

    def create(self, db, clock):
        sql = connect(db)
        with closing(sql.connection):
            yield self.Store(sql, clock)


class TestRawLeases(Raw, LeaseSuite):
    Store = Leases


class TestRawOutbox(Raw, OutboxSuite):
    Store = Outbox

"""`storeproof providers --verify`, on logins with the documented minimum, and on planted faults."""

import shutil

import pytest

from storeproof.providers.backends.postgres.locks import PostgresLocks
from storeproof.providers.backends.postgres.reset.restorer import PostgresRestorer
from storeproof.providers.backends.sqlite.provider import Sqlite
from storeproof.providers.backends.sqlite.reset import SqliteRestorer
from storeproof.providers.lifecycle import promises
from storeproof.providers.lifecycle.verify import verify
from storeproof.providers.sql.reset import CLEAN, Restored
from tests.providers.backends import MODES, entry_for, in_mode, server
from tests.support.project import REPOSITORY
from tests.support.servers import live

SHORTENED = ["postgres-disposable", "mariadb"]
"""To save time, since the other mode of each gets every check."""


def only(monkeypatch, *names):
    everything = promises.Checks.by_promise
    monkeypatch.setattr(
        promises.Checks, "by_promise", lambda checks: {n: everything(checks)[n] for n in names}
    )


@pytest.mark.parametrize("mode", SHORTENED)
def test_a_namespace_is_made_and_removed(mode, monkeypatch):
    only(monkeypatch, "namespace", "clean-up")
    with in_mode(mode) as login:
        found = list(verify(entry_for(login.name, login.value, **login.table)))

    assert [one.status for one in found] == ["ok", "ok"], found


@pytest.mark.parametrize("mode", [mode for mode in MODES if mode not in SHORTENED])
def test_the_documented_rights_are_enough(mode):
    with in_mode(mode) as login:
        found = list(verify(entry_for(login.name, login.value, **login.table)))

    # Seeing waits takes a further right, on all but PostgreSQL and Oracle.
    optional = {"lock wait"} if login.name not in ("postgres", "oracle") else set()
    optional |= {"isolation"} if login.table.get("disposable") else set()
    unmet = [one for one in found if one.status != "ok"]
    assert [one for one in unmet if one.status == "FAILED" or one.promise not in optional] == []
    assert len(found) == 9


@pytest.mark.parametrize(
    ("name", "promise", "owner", "method", "fault"),
    [
        ("sqlite", "reset", SqliteRestorer, "restore", lambda self: Restored.ROWS),
        ("sqlite", "evidence", SqliteRestorer, "digest", lambda self: CLEAN),
        ("sqlite", "namespace", Sqlite, "owns", lambda *_: False),
        ("sqlite", "clean-up", Sqlite, "_is_free", lambda *_: True),
        ("sqlite", "crash", Sqlite, "leftovers", lambda self: []),
        ("postgres", "lock wait", PostgresLocks, "waits", lambda *_: {}),
        ("postgres", "leak", PostgresRestorer, "end_leaks", lambda *_: []),
    ],
)
def test_a_planted_fault_fails(name, promise, owner, method, fault, monkeypatch):
    only(monkeypatch, promise)
    monkeypatch.setattr(promises, "NOTICE_SECONDS", 0.2)
    monkeypatch.setattr(owner, method, fault)
    if promise == "leak":
        monkeypatch.setattr(owner, "restore", lambda self: Restored.ROWS)

    [found] = verify(entry_for(name, server(name) if name == "postgres" else ""))

    assert found.status == "FAILED" and "Error" not in found.detail


def test_the_command_checks_a_third_partys_provider_and_shows_no_password(project):
    url = live("TEST_REDIS_URL")
    shutil.copy(REPOSITORY / "examples/redis/redis_provider.py", project.path)
    project.write(
        "faulty.py",
        """
        from redis_provider import RedisProvider

        class Faulty(RedisProvider):
            def wipe(self, namespace):
                if self._keys(namespace) and not hasattr(self, "dropping"):
                    raise OSError(f"cannot wipe {self.settings.value}")
                super().wipe(namespace)

            def drop(self, namespace):
                self.dropping = True
                super().drop(namespace)
        """,
    )
    project.configure(
        'providers = ["sqlite", "redis", "faulty", "oracle"]',
        'provider.redis.kind = "redis_provider:RedisProvider"',
        'provider.faulty.kind = "faulty:Faulty"',
    )
    project.env(STOREPROOF_REDIS=url, STOREPROOF_FAULTY=url)

    run = project.storeproof("providers", "--verify")

    sections = {part.partition(":")[0]: part for part in run.output.split("\n\n")}
    assert [sections[name].count(" ok ") for name in ("sqlite", "redis")] == [7, 6]
    assert [name for name in ("sqlite", "redis", "faulty") if "FAILED" in sections[name]] == [
        "faulty"
    ]
    assert "not verified" in sections["oracle"] and "experimental" in run.output
    assert run.exit == 1 and url.rpartition("@")[0].rpartition(":")[2] not in run.output

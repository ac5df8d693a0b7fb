"""The conformance promises that need no SQL server, on SQLite and on the Redis example."""

import subprocess
import sys
from contextlib import ExitStack

import pytest

from storeproof.providers.api.base import Settings
from storeproof.providers.backends.sqlite.provider import Sqlite
from tests.providers.backends import eventually, execute, new_name, provider_for
from tests.support.project import REPOSITORY
from tests.support.servers import live

REDIS = "examples.redis.redis_provider:RedisProvider"


class OnSqlite:
    arguments = "sqlite", "", {}

    def put(self, provider, name, number):
        execute(provider.url(name), f"CREATE TABLE t AS SELECT {number} AS n")

    def get(self, provider, name):
        if execute(provider.url(name), "SELECT name FROM sqlite_master"):
            return execute(provider.url(name), "SELECT n FROM t")[0][0]
        return None


class OnRedis:
    @property
    def arguments(self):
        return "redis", live("TEST_REDIS_URL"), {"kind": REDIS}

    def put(self, provider, name, number):
        provider._redis.set(f"{name}:n", number)

    def get(self, provider, name):
        found = provider._redis.get(f"{name}:n")
        return found and int(found)


def provider_on(backend):
    name, value, table = backend.arguments
    if name == "sqlite":
        return Sqlite(Settings(name))
    return provider_for(name, value, **table)


@pytest.mark.parametrize("backend", [OnSqlite(), OnRedis()], ids=["sqlite", "redis"])
def test_namespaces_are_apart_and_wiped_one_by_one(backend):
    provider, names = provider_on(backend), [new_name(), new_name()]
    with ExitStack() as cleanup:
        for number, name in enumerate(names, 1):
            provider.create(name)
            cleanup.callback(provider.drop, name)
            backend.put(provider, name, number)

        provider.wipe(names[0])

        assert [backend.get(provider, name) for name in names] == [None, 2]
        assert not set(names) & set(provider_on(backend).leftovers())
    assert not set(names) & set(provider.leftovers())


def test_redis_drops_a_killed_runs_keys_and_no_unmarked_ones():
    backend, killed, unmarked = OnRedis(), new_name(), new_name()
    provider = provider_on(backend)
    script = (
        "import os; from tests.providers.backends import provider_for\n"
        f"provider = provider_for('redis', {backend.arguments[1]!r}, kind={REDIS!r})\n"
        f"provider.create({killed!r}); os.kill(os.getpid(), 9)"
    )
    subprocess.run([sys.executable, "-"], input=script.encode(), cwd=REPOSITORY)
    for name in (killed, unmarked):
        backend.put(provider, name, 1)

    assert eventually(lambda: killed in provider.leftovers())
    assert unmarked not in provider.leftovers()
    for name in (killed, unmarked):
        provider.drop(name)

    assert backend.get(provider, killed) is None
    assert provider._redis.getdel(f"{unmarked}:n") == b"1"

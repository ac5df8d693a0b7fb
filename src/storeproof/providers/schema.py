"""Runs a `schema`: a MetaData, or any callable of a Database."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from unittest.mock import patch

from sqlalchemy import Engine, MetaData, PoolProxiedConnection

from storeproof.concurrency.awaitables import run_if_awaitable, running_loop
from storeproof.concurrency.threads import spawn
from storeproof.observe.dispatch import own_work
from storeproof.observe.guard import Guard
from storeproof.observe.locations import location_of
from storeproof.problems import StoreproofError
from storeproof.providers.database import Database
from storeproof.providers.namespace import Namespace
from storeproof.providers.sql.provider import SqlProvider


def is_schema(value: object) -> bool:
    return value is None or isinstance(value, MetaData) or callable(value)


def hashable(schema: Any) -> object:
    """A schema is the key under which its built database is kept."""
    try:
        hash(schema)
    except TypeError:
        return _ByIdentity(id(schema), schema)
    return schema


@dataclass(frozen=True)
class _ByIdentity:
    id: int
    build: Callable[[Database], object] = field(compare=False)

    def __call__(self, db: Database) -> object:
        return self.build(db)


def apply_schema(schema: object, namespace: Namespace, guard: Guard) -> None:
    def connect(engine: Engine) -> PoolProxiedConnection:
        __tracebackhide__ = True
        guard.refuse_connection(locate(engine.url))
        return unguarded(engine)

    provider, unguarded = namespace.provider, Engine.raw_connection
    locate = provider.locate if isinstance(provider, SqlProvider) else location_of
    # No event both comes before a connection is opened and tells which engine wants it.
    with (
        own_work(False),
        guard.guarding(namespace),
        patch.object(Engine, "raw_connection", connect),
    ):
        if isinstance(schema, MetaData):
            if provider.sql:
                schema.create_all(namespace.engine)
        elif callable(schema):
            # A rebuild may come inside an async test, and the schema may call `asyncio.run`.
            if running_loop():
                spawn(lambda: _call(schema, namespace)).result()
            else:
                _call(schema, namespace)


def _call(schema: Callable[[Database], object], namespace: Namespace) -> None:
    db = Database(namespace)
    try:
        result = run_if_awaitable(schema(db))
    finally:
        db._forget()
    if inspect.isgenerator(result) or inspect.isasyncgen(result) or isinstance(result, MetaData):
        raise StoreproofError(
            "bad-schema",
            f"The `schema` function gave a {type(result).__name__}, which builds nothing.",
            "Have it create the tables on db.engine and return nothing, without `yield`.",
        )

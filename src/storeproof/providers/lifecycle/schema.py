"""Runs a `schema`: a MetaData, or any callable of a Database."""

import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from typing import Any
from unittest.mock import patch
from weakref import WeakKeyDictionary

from sqlalchemy import URL, Engine, MetaData, PoolProxiedConnection
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.schema import CreateTable

from storeproof.concurrency.awaitables import run_if_awaitable, running_loop
from storeproof.concurrency.threads import spawn
from storeproof.observe.dispatch import own_work
from storeproof.observe.guard.guard import Guard
from storeproof.observe.locations import location_of
from storeproof.problems import StoreproofError
from storeproof.providers.api.database import Database
from storeproof.providers.api.namespace import Namespace
from storeproof.providers.sql.provider import SqlProvider

_numbers = count()
_declared: WeakKeyDictionary[MetaData, int] = WeakKeyDictionary()
"""Each MetaData's place in the order of collection, which is the same in every worker."""


class SharedSchema(ABC):
    """A callable schema whose only effect is on the database, so one worker can run it for all."""

    @property
    @abstractmethod
    def key(self) -> str:
        """Names the schema alike in every worker."""


def is_schema(value: object) -> bool:
    return value is None or isinstance(value, MetaData) or callable(value)


def hashable(schema: Any) -> object:
    """Makes a schema fit to be the key under which its built database is kept."""
    if isinstance(schema, MetaData) and schema not in _declared:
        _declared[schema] = next(_numbers)
    try:
        hash(schema)
    except TypeError:
        return _ByIdentity(id(schema), schema)
    return schema


def shared_key(schema: object, url: URL) -> str | None:
    """Names a schema to the other workers of a run. None if each has to run it."""
    if isinstance(schema, SharedSchema):
        return schema.key
    if not isinstance(schema, MetaData) or schema not in _declared:
        return None
    # The tables too, since one worker may have imported more models by now than another.
    dialect = url.get_dialect()()
    try:
        tables = [str(CreateTable(one).compile(dialect=dialect)) for one in schema.tables.values()]
    except SQLAlchemyError:
        return None
    return repr((_declared[schema], sorted(sorted(re.split(r",?\s*\n", ddl)) for ddl in tables)))


@dataclass(frozen=True)
class _ByIdentity:
    id: int
    build: Callable[[Database], object] = field(compare=False)

    def __call__(self, db: Database) -> object:
        return self.build(db)


def apply_schema(schema: object, namespace: Namespace, guard: Guard) -> None:
    def connect(engine: Engine) -> PoolProxiedConnection:
        __tracebackhide__ = True
        guard.check_schemas_connection(locate(engine.url))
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

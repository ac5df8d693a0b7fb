"""Runs a `schema`: a MetaData, or any callable of a Database."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import MetaData

from storeproof.concurrency.awaitables import run_if_awaitable, running_loop
from storeproof.concurrency.threads import spawn
from storeproof.problems import StoreproofError
from storeproof.providers.database import Database
from storeproof.providers.namespace import Namespace
from storeproof.providers.sql.schema_guard import guarded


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


def apply_schema(schema: object, namespace: Namespace) -> None:
    if isinstance(schema, MetaData):
        if namespace.provider.sql:
            with guarded(namespace.owns):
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
        with guarded(namespace.owns):
            result = run_if_awaitable(schema(db))
    finally:
        db._forget()
    if inspect.isgenerator(result) or inspect.isasyncgen(result) or isinstance(result, MetaData):
        raise StoreproofError(
            "bad-schema",
            f"The `schema` function gave a {type(result).__name__}, which builds nothing.",
            "Have it create the tables on db.engine and return nothing, without `yield`.",
        )

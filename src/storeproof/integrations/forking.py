"""Has Django and SQLAlchemy open connections of their own in a forked process.

What they held in the parent is set aside, and never closed: closing it would speak to the parent's
server, or free a lock on its SQLite file.
"""

import gc
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from sqlalchemy import Connection, Engine
from sqlalchemy.pool import ConnectionPoolEntry

_set_aside: list[object] = []


def before_fork() -> Callable[[], set[int]]:
    """Finds SQLAlchemy's objects once, and gives the function for each forked process to call.

    That gives the `id` of each driver's connection that it has set aside.
    """
    kinds = {*_with_subclasses(Engine, Connection, ConnectionPoolEntry)}
    return partial(_after_fork, [one for one in gc.get_objects() if type(one) in kinds])


def sessions() -> list[Any]:
    """Lists SQLAlchemy's live sessions."""
    module = sys.modules.get("sqlalchemy.orm.session")
    return list(module._sessions.values()) if module else []


def _with_subclasses(*kinds: type) -> list[type]:
    return [one for kind in kinds for one in (kind, *_with_subclasses(*kind.__subclasses__()))]


def _after_fork(found: list[Any]) -> set[int]:
    records = [
        one for one in found if isinstance(one, ConnectionPoolEntry) and one.dbapi_connection
    ]
    held = [record.driver_connection for record in records] + _part_django()
    for engine in (one for one in found if type(one) is Engine and not _is_in_memory(one)):
        _set_aside.append(engine.pool)
        engine.pool = engine.pool.recreate()
    connections = [one for one in found if isinstance(one, Connection) and not one.closed]
    connections = [one for one in connections if not _is_in_memory(one.engine)]
    for connection in connections:
        _replace(connection, "_dbapi_connection", "_transaction", "_nested_transaction")
    for session in sessions():
        if session.bind is None or not _is_in_memory(session.bind.engine):
            _replace(session, "_transaction", "_nested_transaction")
    if module := sys.modules.get("sqlalchemy.orm.session"):
        _bind_to_engines(module.SessionTransaction, connections)
    _set_aside.extend(held)
    return set(map(id, held))


def _replace(owner: object, *names: str) -> None:
    for name in (*names, "_trans_context_manager"):
        _set_aside.append(getattr(owner, name, None))
        setattr(owner, name, None)


def _bind_to_engines(transaction: Any, inherited: list[Connection]) -> None:
    """Moves a session that a test has bound to its own connection to the engine, to commit there.

    A connection that the process opens itself stays, since a second session may share its work.
    """
    connect = transaction._connection_for_bind

    def connect_to_engine(self: object, bind: Any, *args: Any, **kwargs: Any) -> Any:
        return connect(self, bind.engine if bind in inherited else bind, *args, **kwargs)

    transaction._connection_for_bind = connect_to_engine


def _is_in_memory(engine: Engine) -> bool:
    """Says whether its database is the process's own copy already."""
    return engine.name == "sqlite" and engine.url.database in (None, "", ":memory:")


def _part_django() -> list[object]:
    if "django.db" not in sys.modules or not sys.modules["django.conf"].settings.configured:
        return []
    if sync := sys.modules.get("asgiref.sync"):  # It would hand its work to the parent's thread.
        sync.AsyncToSync.executors.current = None
        sync.AsyncToSync.loop_thread_executors.clear()
    wrappers = sys.modules["django.db"].connections.all(initialized_only=True)
    held = [wrapper.connection for wrapper in wrappers]
    for wrapper in wrappers:
        wrapper.connection, wrapper.in_atomic_block, wrapper.needs_rollback = None, False, False
        wrapper.savepoint_ids, wrapper.atomic_blocks, wrapper.run_on_commit = [], [], []
    return held

"""The checkpoint saver for every SQL provider."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from langgraph.checkpoint.serde.base import SerializerProtocol
from sqlalchemy import (
    ColumnElement,
    Connection,
    Engine,
    Table,
    and_,
    bindparam,
    literal,
    or_,
    select,
)

from storeproof.suites.checkpoints.base import RecordSaver
from storeproof.suites.checkpoints.records import Key, Query, Record, Write
from storeproof.suites.checkpoints.tables import checkpoints, digest, metadata, threads, writes
from storeproof.suites.kit.transactions import Transactions, changed, in_chunks, lock_row

__all__ = ["SqlCheckpointSaver", "metadata"]

PAGE = 50
ORDER = checkpoints.c.checkpoint_id, checkpoints.c.thread_key, checkpoints.c.namespace_key
PAGES = checkpoints.select().order_by(*(column.desc() for column in ORDER))
# Joined, so that a checkpoint deleted since its page was read is left out, and is not shown without
# its writes. Read in the same statement, its body would be sent again with each of them.
WRITES = (
    select(*ORDER, *writes.c["task_id", "write_index", "task_path", "channel", "payload"])
    .outerjoin_from(checkpoints, writes, and_(*(c == writes.c[c.name] for c in ORDER)))
    .where(*(column.in_(bindparam(column.name, expanding=True)) for column in ORDER))
)

Where = list[ColumnElement[bool]]


class SqlCheckpointSaver(RecordSaver):
    """Every change first locks its threads, so that it sees no other change half done."""

    def __init__(
        self,
        engine: Engine,
        *,
        serde: SerializerProtocol | None = None,
        max_value_bytes: int | None = None,
    ) -> None:
        super().__init__(serde=serde, max_value_bytes=max_value_bytes)
        self._sql = Transactions(engine)

    def _find(self, query: Query, wanted: int | None) -> Iterator[Record]:
        size = min(wanted or PAGE, PAGE)
        where = _where(query)
        rest: Where = []
        while True:
            last, found = self._sql.read(partial(_page, where=where + rest, size=size))
            yield from found
            if last is None:
                return
            rest = [_after(last)]

    def _save(self, record: Record) -> None:
        place = _place(record.key)
        row = {
            "run_key": None if record.run is None else digest(record.run),
            "thread_id": record.key.thread,
            "namespace": record.key.namespace,
            "parent_id": record.parent,
            "run_id": record.run,
            "metadata": record.metadata,
            "body": record.body,
        }

        def save(connection: Connection) -> None:
            _lock(connection, [place["thread_key"]])
            if not changed(connection, checkpoints.update().filter_by(**place).values(row)):
                connection.execute(checkpoints.insert(), place | row)

        self._sql.write(save)

    def _save_writes(self, key: Key, batch: Sequence[Write]) -> None:
        task = _place(key) | {"task_key": digest(batch[0].task)}

        def save(connection: Connection) -> None:
            _lock(connection, [task["thread_key"]])
            held = set(connection.scalars(select(writes.c.write_index).filter_by(**task)))
            for write in batch:
                if write.replaces and write.index in held:
                    earlier = writes.update().filter_by(**task, write_index=write.index)
                    connection.execute(earlier.values(_columns(write)))
            new = [task | _columns(w) | {"write_index": w.index} for w in batch]
            if new := [row for row in new if row["write_index"] not in held]:
                connection.execute(writes.insert(), new)

        self._sql.write(save)

    def _copy(self, source: str, target: str) -> None:
        def copy(connection: Connection) -> None:
            _lock(connection, [digest(source), digest(target)])
            _copy_rows(connection, checkpoints, source, target)
            _copy_rows(connection, writes, source, target)

        self._sql.write(copy)

    def _delete_threads(self, names: Sequence[str]) -> None:
        keys = [digest(name) for name in names]

        def delete(connection: Connection) -> None:
            _lock(connection, keys)
            for chunk in in_chunks(keys):
                for table in (checkpoints, writes, threads):
                    connection.execute(table.delete().where(table.c.thread_key.in_(chunk)))

        self._sql.write(delete)

    def _delete_runs(self, runs: Sequence[str]) -> None:
        def of_runs(connection: Connection) -> list[Any]:
            return [
                row
                for chunk in in_chunks([digest(run) for run in runs])
                for row in connection.execute(
                    select(*ORDER).where(checkpoints.c.run_key.in_(chunk))
                )
            ]

        def delete(connection: Connection) -> None:
            _lock(connection, [row.thread_key for row in of_runs(connection)])
            _delete(connection, of_runs(connection))

        self._sql.write(delete)

    def _delete_superseded(self, names: Sequence[str]) -> None:
        def delete(connection: Connection) -> None:
            _lock(connection, map(digest, names))
            for name in names:
                rows = connection.execute(checkpoints.select().filter_by(thread_key=digest(name)))
                keys = self._superseded(map(_record, rows))
                _delete(connection, [(k.id, digest(k.thread), digest(k.namespace)) for k in keys])

        self._sql.write(delete)


def _lock(connection: Connection, thread_keys: Iterable[str]) -> None:
    for key in sorted(set(thread_keys)):
        lock_row(connection, threads, thread_key=key)


def _place(key: Key) -> dict[str, Any]:
    return {
        "thread_key": digest(key.thread),
        "namespace_key": digest(key.namespace),
        "checkpoint_id": key.id,
    }


def _columns(write: Write) -> dict[str, Any]:
    return {
        "task_id": write.task,
        "task_path": write.path,
        "channel": write.channel,
        "payload": write.value,
    }


def _record(row: Any) -> Record:
    key = Key(row.thread_id, row.namespace, row.checkpoint_id)
    return Record(key, row.parent_id, row.run_id, row.metadata, row.body)


def _where(query: Query) -> Where:
    where = []
    if query.thread is not None:
        where.append(checkpoints.c.thread_key == digest(query.thread))
    if query.namespace is not None:
        where.append(checkpoints.c.namespace_key == digest(query.namespace))
    if query.id is not None:
        where.append(checkpoints.c.checkpoint_id == query.id)
    if query.before is not None:
        where.append(checkpoints.c.checkpoint_id < query.before)
    return where


def _after(position: Sequence[str]) -> ColumnElement[bool]:
    """Later in descending ORDER. SQL Server and Oracle cannot compare rows of values."""
    (id, thread, namespace), (last_id, last_thread, last_namespace) = ORDER, position
    tied = or_(thread < last_thread, and_(thread == last_thread, namespace < last_namespace))
    return and_(id <= last_id, or_(id < last_id, tied))


def _page(
    connection: Connection, where: Where, size: int
) -> tuple[Sequence[str] | None, list[Record]]:
    """The last position, if there may be more after it, and the records."""
    records = {
        (row.checkpoint_id, row.thread_key, row.namespace_key): _record(row)
        for row in connection.execute(PAGES.where(*where).limit(size))
    }
    if not records:
        return None, []
    within = {c.name: sorted({position[n] for position in records}) for n, c in enumerate(ORDER)}
    held: dict[tuple[str, ...], list[Write]] = defaultdict(list)
    for row in connection.execute(WRITES, within):
        held[row[:3]] += [] if row.write_index is None else [Write(*row[3:])]
    found = [replace(one, writes=tuple(held[at])) for at, one in records.items() if at in held]
    return [*records][-1] if len(records) == size else None, found


def _copy_rows(connection: Connection, table: Table, source: str, target: str) -> None:
    # Oracle takes a long value only where it goes straight into a column, not in a SELECT list.
    is_long = len(target) > 500 and "thread_id" in table.c
    renamed = {"thread_key": digest(target)} | ({} if is_long else {"thread_id": target})
    copied = [literal(renamed[c.name], c.type) if c.name in renamed else c for c in table.c]
    there = table.alias("there")
    same = [there.c[c.name] == renamed.get(c.name, c) for c in table.primary_key]
    missing = (
        select(*copied)
        .select_from(table.outerjoin(there, and_(*same)))
        .where(table.c.thread_key == digest(source), there.c.thread_key.is_(None))
    )
    connection.execute(table.insert().from_select(table.c.keys(), missing))
    if is_long:
        connection.execute(table.update().filter_by(**renamed).values(thread_id=target))


def _delete(connection: Connection, positions: Iterable[Sequence[str]]) -> None:
    """Deletes checkpoints, given as in ORDER, with their writes."""
    ids = defaultdict(list)
    for id, thread, namespace in positions:
        ids[thread, namespace].append(id)
    for (thread, namespace), group in ids.items():
        for chunk in in_chunks(group):
            for table in (checkpoints, writes):
                named = table.delete().filter_by(thread_key=thread, namespace_key=namespace)
                connection.execute(named.where(table.c.checkpoint_id.in_(chunk)))

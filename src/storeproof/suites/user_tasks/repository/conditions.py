"""A query, as SQL."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import ColumnElement, and_, case, exists, literal_column, or_

from storeproof.suites.kit.transactions import in_chunks
from storeproof.suites.user_tasks.records import CLOSED, Actor
from storeproof.suites.user_tasks.repository.cursors import FIELDS, resume_after
from storeproof.suites.user_tasks.repository.folding import pattern
from storeproof.suites.user_tasks.repository.query import Query
from storeproof.suites.user_tasks.repository.tables import events, people, tasks, texts

Condition = ColumnElement[bool]

# For Oracle 23, SQLAlchemy writes true() and false() as the bare numbers 1 and 0.
ALWAYS: Condition = literal_column("1") == literal_column("1")
NEVER: Condition = literal_column("0") == literal_column("1")


def matching(actor: Actor, query: Query) -> Condition:
    return and_(tasks.c.tenant == actor.tenant, _in_view(actor, query), *_filters(query))


def order(query: Query) -> list[ColumnElement[Any]]:
    column = tasks.c[FIELDS[query.sort]]
    # Servers disagree on where NULL sorts, and two of them lack NULLS LAST.
    undated_last = [case((column.is_(None), 1), else_=0)] if column.nullable else []
    return [*undated_last, column.desc() if query.descending else column.asc(), tasks.c.id]


def past_cursor(query: Query) -> Condition:
    if (after := resume_after(query)) is None:
        return ALWAYS
    column, later_id = tasks.c[FIELDS[query.sort]], tasks.c.id > after.id
    if after.value is None:
        return and_(column.is_(None), later_id)
    return or_(
        column < after.value if query.descending else column > after.value,
        and_(column == after.value, later_id),
        *([column.is_(None)] if column.nullable else []),
    )


def _in_view(actor: Actor, query: Query) -> Condition:
    match query.view:
        case "available":
            groups = in_chunks(sorted(actor.groups))
            granted = or_(
                and_(people.c.role == "user", people.c.name == actor.user),
                *(and_(people.c.role == "group", people.c.name.in_(some)) for some in groups),
            )
            excluded = and_(people.c.role == "excluded", people.c.name == actor.user)
            listed = exists().where(people.c.task == tasks.c.task)
            return and_(tasks.c.status == "open", listed.where(granted), ~listed.where(excluded))
        case "mine":
            return and_(tasks.c.status == "claimed", tasks.c.assignee == actor.user)
        case "history":
            acted = exists().where(events.c.task == tasks.c.task, events.c.user_name == actor.user)
            return and_(tasks.c.status.in_(CLOSED), acted)
        case "all":
            return ALWAYS if actor.manager else NEVER


def _filters(query: Query) -> Iterator[Condition]:
    if query.statuses is not None:
        yield tasks.c.status.in_(sorted(query.statuses)) if query.statuses else NEVER
    if query.priority_min is not None:
        yield tasks.c.priority >= query.priority_min
    if query.priority_max is not None:
        yield tasks.c.priority <= query.priority_max
    if query.due_from is not None:
        yield tasks.c.due_at >= query.due_from
    if query.due_to is not None:
        yield tasks.c.due_at <= query.due_to
    if query.undated is not None:
        yield tasks.c.due_at.is_(None) if query.undated else tasks.c.due_at.is_not(None)
    if query.text:
        yield exists().where(texts.c.task == tasks.c.task, texts.c.folded.like(pattern(query.text)))

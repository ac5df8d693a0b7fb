"""What a forked caller does around the call, as a worker of the application would.

Before it, the caller reloads the ORM's instances that the test had loaded. Otherwise the second of
two callers in turn would work on stale values too, and hide a lost update. After it, the caller
commits what is still open, since a test often leaves that to nobody.
"""

import inspect
import sys
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, NamedTuple

from sqlalchemy import inspect as state_of
from sqlalchemy.util import greenlet_spawn

from storeproof.hazards.actor.running import current_actor
from storeproof.integrations.forking import sessions
from storeproof.observe.dispatch import own_work
from storeproof.races.answers import Answer


class Replay(NamedTuple):
    """A call that is about to begin, and how a forked caller makes it."""

    label: str
    run: Callable[[], Answer | Awaitable[Answer]]
    is_request: bool
    arguments: tuple[object, ...] = ()


class Reload:
    """Reloads what has no unsaved change. It is made in the process, before any caller begins."""

    @own_work()
    def __init__(self, arguments: Iterable[object]) -> None:
        given = [one for value in arguments for one in _with_items(value)]
        self._of_django = [(one, _saved_fields(one)) for one in given if _is_saved_model(one)]
        self._awaited: list[tuple[Any, object, list[str]]] = []
        for session in sessions():
            for instance in list(session.identity_map.values()):
                self._expire(session, instance, any(instance is one for one in given))

    def run(self) -> None:
        for instance, names in self._of_django:
            if names:
                instance.refresh_from_db(fields=names)

    async def run_async(self) -> None:
        for instance, names in self._of_django:
            if names:
                await instance.arefresh_from_db(fields=names)
        for session, instance, names in self._awaited:
            await greenlet_spawn(session.refresh, instance, names)

    def _expire(self, session: Any, instance: object, is_given: bool) -> None:
        state: Any = state_of(instance)
        names = sorted(state.unmodified.intersection(state.mapper.attrs.keys()))
        proxies = sys.modules.get("sqlalchemy.ext.asyncio")
        if not names:
            return
        if not (proxies and proxies.async_session(session)):
            session.expire(instance, names)
        elif is_given:  # An async session cannot load an attribute as it is read.
            columns = state.mapper.column_attrs.keys()
            self._awaited.append((session, instance, [name for name in names if name in columns]))
        elif not state.modified and instance in session:
            session._expunge_states([state])  # `expunge` would take its relations along.


def commit_the_rest(answer: Answer) -> Answer:
    if answer.kind == "done":
        for session in sessions():
            if session.in_transaction() and session.is_active:
                session.commit()
        actor = current_actor()
        for connection in list(actor.connections) if actor else ():
            if connection.has_transaction() and connection.has_changed and not connection.is_async:
                connection.raw.commit()
    return answer


async def commit_the_rest_async(answer: Answer) -> Answer:
    if "greenlet" in sys.modules:
        await greenlet_spawn(commit_the_rest, answer)
    else:
        commit_the_rest(answer)
    actor = current_actor()
    for connection in list(actor.connections) if actor and answer.kind == "done" else ():
        if connection.has_transaction() and connection.has_changed:
            if inspect.iscoroutinefunction(commit := getattr(connection.raw, "commit", None)):
                await commit()
    return answer


def _with_items(value: Any) -> list[Any]:
    if type(value) in (list, tuple, set):
        return list(value)
    return list(value.values()) if type(value) is dict else [value]


def _is_saved_model(value: Any) -> bool:
    models = sys.modules.get("django.db.models")
    return bool(models and issubclass(type(value), models.Model) and not value._state.adding)


def _saved_fields(instance: Any) -> list[str]:
    """Names the loaded fields of a Django instance whose values are those of its row."""
    names = [f.attname for f in instance._meta.concrete_fields if f.attname in vars(instance)]
    rows = type(instance)._base_manager.using(instance._state.db).filter(pk=instance.pk)
    saved = rows.values(*names).first() or {}
    return [name for name in saved if saved[name] == vars(instance)[name]]

"""Watches every SQLAlchemy engine in the process, to see whether a test reaches its database."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal
from weakref import WeakKeyDictionary, WeakSet

from sqlalchemy import URL, Connection, Engine, event

from storeproof.providers.namespace import Namespace

_CONTROL = re.compile(
    r"""\s*(
        (BEGIN|COMMIT|END|ROLLBACK|START\s+TRANSACTION|SAVEPOINT|SAVE\s+TRAN|RELEASE)[\w\s,"`\[\]]*
        | SET\s[^;]* | PRAGMA\s+\w+\s*=[^;]*
    )[;\s]*""",
    re.IGNORECASE | re.VERBOSE,
)
_IN_SET_UP: ContextVar[bool | None] = ContextVar("storeproof_in_set_up", default=None)


class Watch:
    """What one test did to one workspace."""

    def __init__(self, namespace: Namespace) -> None:
        self.namespace = namespace
        self.statements = False
        self.changed = False
        self.strayed = False
        """Whether it used the database of another provider of this run."""
        self.elsewhere = ""
        self.before: object | None = None
        self._pauses: list[None] = []
        """An item for each pause under way: unlike `+= 1`, `append` is safe across threads."""
        self._reading = threading.Lock()
        _IN_SET_UP.set(False)

    @property
    def listening(self) -> bool:
        """While set-up runs, any thread not known to be the test's may be working for it."""
        return not self._pauses or _IN_SET_UP.get() is False

    def check(self) -> None:
        """Looks for a change, unless there is evidence already."""
        if not self.statements and not self.changed and self.before is not None:
            after = self.digest()
            self.changed = after is not None and after != self.before

    def digest(self) -> object | None:
        with self._reading, self.paused():
            return self.namespace.digest()

    @contextmanager
    def paused(self) -> Iterator[None]:
        is_nested = bool(_IN_SET_UP.get())
        _IN_SET_UP.set(True)
        self._pauses.append(None)
        try:
            yield
        finally:
            self._pauses.pop()
            _IN_SET_UP.set(is_nested)

    @property
    def evidence(self) -> Literal["statement", "change", "none"]:
        if self.strayed or not (self.statements or self.changed):
            return "none"
        return "statement" if self.statements else "change"


class Observer:
    def __init__(self) -> None:
        self._watch: Watch | None = None
        self._namespaces: WeakSet[Namespace] = WeakSet()
        self._reaches: WeakKeyDictionary[Engine, dict[Namespace, bool]] = WeakKeyDictionary()
        event.listen(Engine, "before_cursor_execute", self._saw)

    def watch(self, namespace: Namespace) -> Watch:
        self._namespaces.add(namespace)
        self._watch = Watch(namespace)
        return self._watch

    def stop(self) -> None:
        self._watch = None

    def close(self) -> None:
        event.remove(Engine, "before_cursor_execute", self._saw)

    def _saw(
        self, connection: Connection, cursor: Any, sql: str, values: Any, context: Any, many: bool
    ) -> None:
        watch = self._watch
        if watch is None or not watch.listening:
            return
        engine = connection.engine
        if self._owns(watch.namespace, engine):
            watch.statements = watch.statements or not _CONTROL.fullmatch(sql)
            return
        provider = watch.namespace.provider
        for other in list(self._namespaces):
            if other.provider is not provider and self._owns(other, engine):
                watch.strayed = True
                watch.elsewhere = f"the database of provider {other.provider.settings.name}"
        watch.elsewhere = watch.elsewhere or _shown(engine.url)

    def _owns(self, namespace: Namespace, engine: Engine) -> bool:
        known = self._reaches.setdefault(engine, {})
        if namespace not in known:
            known[namespace] = namespace.owns(engine.url)
        return known[namespace]


def _shown(url: URL) -> str:
    """Without the login or the query, since either may hold a password that we do not know."""
    host = url.host and url.host.rpartition("@")[2]
    return str(URL.create(url.drivername, host=host, port=url.port, database=url.database))

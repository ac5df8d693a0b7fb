"""Brings the database back to how it was after some number of migrations."""

import logging
from collections.abc import Callable

from storeproof.migrations.history import History
from storeproof.observe.dispatch import own_work
from storeproof.providers.sql.reset import Copy

log = logging.getLogger("storeproof.reset")


class Checkpoints:
    """Keeps the two newest copies. Where one cannot be made, it applies the migrations again."""

    def __init__(self, history: History, start: Callable[[], None]) -> None:
        """`start` builds the starting schema."""
        self._history = history
        self._start = start
        self._namespace = history.namespace
        self._provider = history.namespace.provider
        self._copies: dict[int, Copy] = {}

    def save(self, applied: int) -> None:
        if applied in self._copies:
            return
        if len(self._copies) > 1:
            self._drop(min(self._copies))
        self._history.disconnect()
        try:
            with own_work():
                self._copies[applied] = self._namespace.save_copy()
        except Exception as error:
            log.info("no copy after %d migrations: %s", applied, error)

    def restore(self, applied: int) -> None:
        self._history.disconnect()
        loaded = max((count for count in self._copies if count <= applied), default=None)
        if loaded is None:
            self.start_again()
        else:
            try:
                with own_work():
                    self._provider.return_to_copy(self._namespace.name, self._copies[loaded])
            except Exception as error:
                log.info("the copy after %d migrations failed: %s", loaded, error)
                self._drop(loaded)
                return self.restore(applied)
        if rest := self._history.steps[loaded or 0 : applied]:
            for step in rest:
                self._history.up([step])

    def start_again(self) -> None:
        self._history.disconnect()
        with own_work():
            self._provider.wipe(self._namespace.name)
        self._start()
        self._history.prepare()

    def close(self) -> None:
        for applied in list(self._copies):
            self._drop(applied)

    @own_work()
    def _drop(self, applied: int) -> None:
        if template := self._copies.pop(applied).template:
            self._provider.drop_template(template)

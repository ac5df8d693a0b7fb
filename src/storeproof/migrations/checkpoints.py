"""Brings the database back to how it was after some number of migrations."""

import logging
from collections.abc import Callable

from storeproof.migrations.attempts import Attempt, attempt
from storeproof.migrations.history import History, Step
from storeproof.observe.dispatch import own_work
from storeproof.providers.sql.reset import Copy

log = logging.getLogger("storeproof.reset")


class FailsWhenEmpty(Exception):
    """A migration failed on a database that only the earlier ones had changed."""

    def __init__(self, step: Step, done: Attempt) -> None:
        self.step, self.done = step, done


class Checkpoints:
    """Keeps one copy, and applies the migrations that follow it. With none, it starts again."""

    def __init__(self, history: History, start: Callable[[], None]) -> None:
        """`start` builds the starting schema."""
        self.applied: int | None = None
        """How many migrations the database has, or None if a check has left something in it."""
        self.is_exact = True
        """False once a check has been undone by a downgrade or a DELETE, which can miss things."""
        self._history = history
        self._start = start
        self._namespace = history.namespace
        self._provider = history.namespace.provider
        self._copy: Copy | None = None
        self._copied = 0

    def reach(self, count: int, exactly: bool = False) -> None:
        """Gives the database that many migrations, and nothing else."""
        is_usable = self.applied is not None and self.applied <= count
        if is_restored := not is_usable or (exactly and not self.is_exact):
            self._restore(count)
        for step in self._history.steps[self.applied : count]:
            if (done := self.apply(step)).error:
                if self.is_exact:
                    raise FailsWhenEmpty(step, done)
                return self.reach(count, exactly=True)
        if is_restored and count > self._copied:
            self._save(count)

    def apply(self, *steps: Step) -> Attempt:
        done = attempt(self._history, lambda: self._history.up(steps))
        self.applied = None if done.error else steps[-1].number + 1
        return done

    def assume(self, count: int) -> None:
        """Takes the database for one with that many migrations, as far as a check could see."""
        self.applied, self.is_exact = count, False

    def start_again(self) -> None:
        self._history.disconnect()
        with own_work():
            self._provider.wipe(self._namespace.name)
        self._start()
        self._history.prepare()
        self.applied, self.is_exact = 0, True

    @own_work()
    def close(self) -> None:
        self._history.disconnect()
        copy, self._copy, self._copied = self._copy, None, 0
        if copy and copy.template:
            self._provider.drop_template(copy.template)

    def _save(self, count: int) -> None:
        self._history.disconnect()
        try:
            with own_work():
                copy = self._namespace.save_copy()
        except Exception as error:
            log.info("no copy after %d migrations: %s", count, error)
        else:
            self.close()
            self._copy, self._copied = copy, count

    def _restore(self, count: int) -> None:
        self._history.disconnect()
        if self._copy and self._copied <= count:
            try:
                with own_work():
                    self._provider.load_copy(self._namespace.name, self._copy)
                self.applied, self.is_exact = self._copied, True
                return
            except Exception as error:
                log.info("the copy after %d migrations failed: %s", self._copied, error)
                self.close()
        self.start_again()

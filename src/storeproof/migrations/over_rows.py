"""Applies one migration over generated rows, and decides whose fault a failure is."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import sqlalchemy as sa

from storeproof.migrations.attempts import Attempt, attempt, named_in
from storeproof.migrations.checkpoints import Checkpoints
from storeproof.migrations.events import NOT_CHECKED, Issue
from storeproof.migrations.history import History, Step
from storeproof.migrations.losses import Contents, losses, read_rows
from storeproof.migrations.rows import Filled, Generator, Kinds
from storeproof.migrations.tables import Schema
from storeproof.problems import StoreproofError, abbreviate, one_line

RowsHook = Callable[[sa.Connection, str], object]
SUPPLY = "supply your own with `rows` in [tool.storeproof.migrations]"
_WRONG_FORMAT = r"invalid|incorrect|malformed|out of range|conver|cannot cast"
_CHECK = r"check constraint|constraint `[^`]*` failed"
_NULL = r"null value|not null|cannot be null|value NULL|use of null|data truncated"


class Trial(NamedTuple):
    attempt: Attempt
    filled: Filled
    contents: Contents
    """What the tables held before the migration."""
    is_supplied: bool
    """Whether the project's hook wrote rows, and so vouches for them."""


@dataclass
class OverRows:
    history: History
    checkpoints: Checkpoints
    hook: RowsHook | None
    step: Step
    before: Schema
    after: Schema
    touched: set[str]
    """The tables from before the migration that its statements name."""
    has_seeds: bool = False
    """Whether it leaves rows in the tables that it touches or makes, even when empty."""

    def check(self, exactly: bool) -> list[Issue] | None:
        """Tries all kinds of row at once, since that mostly passes.

        Unless it works `exactly`, it gives None for a failure, and does not look for the cause.
        """
        trial = self._try(Kinds(nulls=True, extremes=True))
        # Over rows, a data migration may reach tables that it did not reach when empty.
        while more := self.before.named_by(trial.attempt.statements) - self.touched:
            if not exactly:
                return None
            self.touched |= more
            trial = self._try(Kinds(nulls=True, extremes=True))
        if not trial.attempt.error:
            issues = [*self._left_empty(trial), *self._losses(trial)]
            self._remove_rows(trial)
            return issues
        if not exactly:
            return None
        without_nulls = self._try(Kinds(extremes=True))
        if not without_nulls.attempt.error:
            return [
                self._only_with_nulls(trial),
                *self._left_empty(trial),
                *self._losses(without_nulls),
            ]
        high = self._try(Kinds(extremes=True, high_ids=True))
        if not high.attempt.error and _sizes(high) == _sizes(without_nulls):
            what = f"fails when {self._tables(trial)} with ids from 1, and passes with higher ids"
            return [self._issue("over-rows-ids", what, without_nulls, "", advice=True)]
        plain = self._try(Kinds())
        if plain.attempt.error:
            return [self._verdict(plain, "")]
        return [self._verdict(without_nulls, " with the longest values that fit")]

    def _try(self, kinds: Kinds) -> Trial:
        history, step = self.history, self.step
        self.checkpoints.reach(step.number)
        self.checkpoints.applied = None
        with history.own_connection() as connection:
            generator = Generator(connection, self.before, self.after, history.hints(step), kinds)
            filled = generator.fill(self.before.with_children(self.touched))
        is_supplied = self._call_hook()
        with history.own_connection() as connection:
            contents = read_rows(connection, self.before, filled.rows)
        return Trial(attempt(history, lambda: history.up([step])), filled, contents, is_supplied)

    def _remove_rows(self, trial: Trial) -> None:
        """Empties the tables if all their rows are generated, which is quicker than a copy."""
        if self.has_seeds or trial.filled.has_seeds or trial.is_supplied:
            return
        added = [name for name in self.after.tables if name not in self.before.tables]
        names = [name for name in (*trial.filled.rows, *added) if name in self.after.tables]
        with self.history.own_connection() as connection:
            while names:
                left = list(names)
                for name in reversed(left):
                    with suppress(sa.exc.DBAPIError):  # Rows of another table still refer to it.
                        connection.execute(self.after.tables[name].clause.delete())
                        names.remove(name)
                if names == left:
                    return
        self.checkpoints.assume(self.step.number + 1)

    def _call_hook(self) -> bool:
        def call() -> None:
            with history.guard.guarding(), history.engine.begin() as connection:
                assert self.hook
                self.hook(connection, self.step.name)

        history = self.history
        if not self.hook:
            return False
        done = attempt(history, call)
        if done.error:
            cause = f"`rows` failed before {self.step.name}: {one_line(done.message)}."
            cure = "It is called as rows(connection, migration), on the schema before each one."
            raise StoreproofError("bad-config", cause, cure)
        return bool(done.writes)

    def _verdict(self, trial: Trial, which: str) -> Issue:
        done = trial.attempt
        if done.refusal and re.search(_NULL, done.message, re.IGNORECASE):
            if named_in(done.message, trial.filled.null_columns):
                return self._only_with_nulls(trial)
        if not trial.is_supplied and (why := self._why_the_rows_may_be_wrong(trial)):
            what = f"was not checked over rows, since {why}"
            return self._issue(NOT_CHECKED, what, trial, f"To check it, {SUPPLY}.", advice=True)
        cure = f"If real rows never look like this, {SUPPLY}, or accept the finding."
        return self._issue("over-rows", f"fails when {self._tables(trial)}{which}", trial, cure)

    def _why_the_rows_may_be_wrong(self, trial: Trial) -> str:
        """Gives a reason to think that real rows would have passed, or else a blank."""
        done, filled = trial.attempt, trial.filled
        if not done.refusal:
            return "its Python code could not use the generated ones"
        message = done.message.lower()
        if re.search(_WRONG_FORMAT, message) and filled.texts & set(re.findall(r"\d+", message)):
            return "it expects text in a format that the generated ones do not have"
        if any(self._is_new_constraint(trial, name) for name in self.touched):
            return "it adds a constraint that the generated values were not made for"
        if re.search(_NULL, message) and any(self._picks_rows(trial, sql) for sql in done.writes):
            return "its UPDATE looks for values that the generated ones do not have"
        return ""

    def _is_new_constraint(self, trial: Trial, name: str) -> bool:
        """Says whether the error is that of a new constraint on values that were made up."""
        old, message = self.before.tables[name], trial.attempt.message.lower()
        new = self.after.tables.get(name, old)
        made_up = [column for table, column in trial.filled.made_up if table == name]
        if "foreign key" in message:
            keys = set(new.foreign_keys) - set(old.foreign_keys)
            return any(column in made_up for key in keys for column in key.columns)
        if re.search(_CHECK, message):
            return bool(named_in(" ".join(new.checks - old.checks), made_up))
        uniques = (new.uniques | {new.key}) - (old.uniques | {old.key})
        is_unique = bool(re.search("unique|duplicate", message))
        return is_unique and any(_repeats(trial.contents[name], one) for one in uniques)

    def _picks_rows(self, trial: Trial, sql: str) -> bool:
        """Says whether it is an UPDATE of the error's column, which compares made-up values."""
        target, *conditions = re.split(r"(?i)\b(?:WHERE|CASE|JOIN)\b", sql)
        compared = re.sub(r"(?i)\S+ IS (NOT )?NULL", "", " ".join(conditions))
        keys = {column for table in self.before.tables.values() for column in table.key}
        made_up = {column for _, column in trial.filled.made_up} - keys
        assigned = re.findall(r"(\w+)\W? ?=", target) if named_in(target, ["UPDATE"]) else []
        return bool(named_in(compared, made_up) and named_in(trial.attempt.message, assigned))

    def _only_with_nulls(self, trial: Trial) -> Issue:
        what = f"fails when {self._tables(trial)} with NULLs"
        cure = "If real rows can have them, give those rows a value first."
        return self._issue("over-nulls", what, trial, cure, advice=True)

    def _tables(self, trial: Trial) -> str:
        names = self._blamed(trial)
        verb = "has" if len(names) == 1 else "have"
        return f"{abbreviate((f'`{name}`' for name in names), 3)} {verb} rows"

    def _blamed(self, trial: Trial) -> list[str]:
        done = trial.attempt
        found = self.before.named_by([done.failed_sql, done.message]) & self.touched
        return sorted(found or self.touched)

    def _issue(self, kind: str, what: str, trial: Trial, cure: str, advice: bool = False) -> Issue:
        done, shown = trial.attempt, []
        for name in self._blamed(trial)[:3]:
            columns = self.before.tables[name].columns
            for column in (named_in(done.message, columns) or named_in(done.failed_sql, columns))[
                :3
            ]:
                held = dict.fromkeys(_shown(row[column]) for row in trial.contents.get(name, ()))
                shown.append(f"{name}.{column} = {abbreviate(held, 6)}")
        rows = [f"Rows: {'; '.join(shown)}"] if shown else []
        line = done.line(self.history, self.step)
        return Issue(kind, what, line, "", advice, [*done.details(), *rows], cure)

    def _left_empty(self, trial: Trial) -> Iterator[Issue]:
        for name in sorted(self.touched):
            if not trial.contents[name]:
                what = f"was not checked over rows of `{name}`, which took no generated row"
                line, details = (
                    self.history.line_of(self.step),
                    [trial.filled.refused.get(name, "")],
                )
                yield Issue(NOT_CHECKED, what, line, name, True, details, f"To check it, {SUPPLY}.")

    def _losses(self, trial: Trial) -> Iterator[Issue]:
        """Must follow its trial at once, since it reads the database."""
        names = {*trial.contents, *(set(self.after.tables) - set(self.before.tables))}
        with self.history.own_connection() as connection:
            now = read_rows(connection, self.after, names)
        schemas, line = (self.before, self.after), self.history.line_of(self.step)
        for subject, what, seen in sorted(
            losses(schemas, trial.contents, now, trial.attempt.writes)
        ):
            cure = "If that is meant, accept the finding."
            yield Issue("loses-data", what, line, subject, True, [seen] if seen else [], cure)


def _sizes(trial: Trial) -> dict[str, int]:
    return {name: len(rows) for name, rows in trial.contents.items()}


def _repeats(rows: list[dict[str, object]], columns: tuple[str, ...]) -> bool:
    """Says whether the rows had equal values in these columns even before the migration."""
    if not rows or not columns or not set(columns) <= set(rows[0]):
        return False
    held = [[row[column] for column in columns] for row in rows]
    whole = [str(one) for one in held if None not in one]
    return len(set(whole)) < len(whole)


def _shown(value: object) -> str:
    if isinstance(value, str):
        return repr(value) if len(value) < 30 else f"'{value[:8]}...' ({len(value)} characters)"
    return "NULL" if value is None else f"{value!s:.30}"

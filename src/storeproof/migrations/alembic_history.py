"""Alembic's revisions, each run through the project's own env.py."""

import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from unittest.mock import patch

from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.runtime.environment import EnvironmentContext
from alembic.runtime.migration import MigrationContext, MigrationStep
from alembic.script import Script, ScriptDirectory
from alembic.util import load_python_file
from sqlalchemy import Column, MetaData, Table, TypeDecorator, event, inspect
from sqlalchemy.exc import InvalidRequestError
from sqlalchemy.types import TypeEngine

from storeproof.findings.places import Places
from storeproof.integrations.alembic import Migrations
from storeproof.migrations.events import NOT_CHECKED, Issue, Line
from storeproof.migrations.history import Hints, History, Step, differs, missing, several_heads
from storeproof.observe.callers import frames
from storeproof.observe.guard.guard import Guard
from storeproof.providers.lifecycle.schema import apply_schema
from storeproof.providers.sql.namespace import SqlNamespace

_PASS_IT_ON = (__name__, "sqlalchemy.event.api")
_BY_COLUMNS = ("add_index", "remove_index", "add_constraint", "remove_constraint")


class AlembicHistory(History):
    def __init__(
        self, migrations: Migrations, namespace: SqlNamespace, guard: Guard, places: Places
    ) -> None:
        """Reads the revisions, and runs env.py with none of them, to see that it works."""
        super().__init__(namespace, guard, places)
        self._migrations = migrations
        self._directory: ScriptDirectory | None = None
        self._search_path: list[str] = []
        """With `prepend_sys_path`, which is taken off again after each run."""
        self._scripts: list[Script] = []
        self._models: list[MetaData] = []
        self._run(self._look)
        self.steps = [
            Step(number, one.revision, one.path, places.file_name(one.path, "") or one.path)
            for number, one in enumerate(self._scripts)
        ]

    def prepare(self) -> None:
        return None

    def up(self, steps: Sequence[Step]) -> None:
        self._migrate(MigrationStep.upgrade_from_script, steps)

    def down(self, step: Step) -> bool:
        if has_downgrade := hasattr(self._scripts[step.number].module, "downgrade"):
            self._migrate(MigrationStep.downgrade_from_script, [step])
        return has_downgrade

    def hints(self, step: Step) -> Hints:
        """Gives the types at the head, since Alembic keeps no earlier models."""
        tables = (table for models in self._models for table in models.tables.values())
        return {
            (table.fullname, column.name): (
                column.type.impl_instance if isinstance(column.type, TypeDecorator) else column.type
            )
            for table in tables
            for column in table.columns
        }

    def compare_with_models(self) -> list[Issue]:
        line = self.line_of(self.steps[-1])
        found: list[Any] = []

        def compare(context: MigrationContext) -> list[Any]:
            with warnings.catch_warnings(action="ignore"):
                changes = compare_metadata(context, context.opts["target_metadata"])
            # Alembic sees no view, and by default no other schema.
            assert context.connection
            has = inspect(context.connection).has_table
            absent = [one[1] for one in changes if one[0] == "add_table"]
            unseen = [table for table in absent if has(table.name, table.schema)]
            found.extend(one for one in changes if not _is_about(one, unseen))
            return []

        if not any(models.tables for models in self._models):
            cure = "Have env.py import the models, and pass them to configure() as target_metadata."
            what = "the models were not compared, since env.py gives none"
            line = self.line_with(self._script_directory.env_py_location, "target_metadata")
            return [*self._heads(), Issue(NOT_CHECKED, what, line, advice=True, cure=cure)]
        self._run(compare)
        changes = [one for item in found for one in (item if isinstance(item, list) else [item])]
        return [*self._heads(), *(_issue(one, line) for one in _without_renamed(changes))]

    @property
    def _script_directory(self) -> ScriptDirectory:
        assert self._directory
        return self._directory

    def _heads(self) -> list[Issue]:
        heads = [one for one in self._scripts if one.is_head]
        if len(heads) < 2:
            return []
        names = [one.revision for one in heads]
        issue = several_heads(names, self.line_with(heads[-1].path, "down_rev"), "alembic merge")
        # Branches that each have a label of their own are meant to be upgraded apart.
        labels = {frozenset(one.branch_labels) for one in heads}
        issue.advice = len(labels) == len(heads)
        return [issue]

    def _look(self, context: MigrationContext) -> list[Any]:
        self._scripts = list(self._script_directory.walk_revisions())[::-1]
        models = context.opts.get("target_metadata") or []
        self._models = list(models) if isinstance(models, Sequence) else [models]
        self.own_table = context.version_table
        return []

    def _migrate(self, direction: Callable[..., Any], steps: Sequence[Step]) -> None:
        def work(context: MigrationContext) -> list[Any]:
            scripts = [self._scripts[step.number] for step in steps]
            for script in scripts:
                # A Column at the top of a module can join only one table, so each run needs its
                # own. A module that cannot be run twice, as with a model in it, stays as it is.
                with suppress(Exception), warnings.catch_warnings(action="error"):
                    script.module = load_python_file(*os.path.split(script.path))
            return [direction(self._script_directory.revision_map, one) for one in scripts]

        self._run(work)

    def _run(self, work: Callable[[MigrationContext], list[Any]]) -> None:
        """Runs env.py, which runs the steps that `work` gives.

        Alembic's own commands would read every revision anew for each step.
        """

        def command(config: Config) -> None:
            directory = self._directory or ScriptDirectory.from_config(config)
            if not self._directory:
                directory.dir = os.path.abspath(directory.dir)
                self._directory, self._search_path = directory, list(sys.path)
            sys.path[:0] = [entry for entry in self._search_path if entry not in sys.path]
            with (
                EnvironmentContext(
                    config, directory, fn=lambda _, context: work(context), destination_rev="heads"
                ),
                _removing_listeners_of(directory.env_py_location),
            ):
                directory.run_env()

        def schema(_: object) -> None:
            self._migrations.run(self.namespace, command, with_listeners=True)

        apply_schema(schema, self.namespace, self.guard)


@contextmanager
def _removing_listeners_of(path: str) -> Iterator[None]:
    """Removes the listeners that the file adds, or its next run would add each a second time."""
    listen, added = event.listen, []

    def noting(target: Any, name: str, function: Any, *args: Any, **kwargs: Any) -> None:
        listen(target, name, function, *args, **kwargs)
        caller = next(f for f in frames() if f.f_globals.get("__name__") not in _PASS_IT_ON)
        if caller.f_code.co_filename == path:
            added.append((target, name, function))

    try:
        with patch.object(event, "listen", noting), patch.object(event.api, "listen", noting):
            yield
    finally:
        for listener in added:
            with suppress(InvalidRequestError):  # The file has removed it itself.
                event.remove(*listener)


def _is_about(change: Any, tables: list[Table]) -> bool:
    thing = change[1] if change[0] in ("add_table", "add_index") else None
    return getattr(thing, "table", thing) in tables


def _without_renamed(changes: list[Any]) -> list[Any]:
    """Leaves out an index or a constraint that is both added and removed, under two names."""

    def key(change: Any) -> object:
        one = change[1]
        return one.table.name, *(column.name for column in one.columns)

    keyed = [one for one in changes if one[0] in _BY_COLUMNS]
    added = {key(one) for one in keyed if one[0].startswith("add")}
    both = added & {key(one) for one in keyed if one[0].startswith("remove")}
    return [one for one in changes if one[0] not in _BY_COLUMNS or key(one) not in both]


def _issue(change: Any, line: Line) -> Issue:
    verb, _, kind = change[0].partition("_")
    if verb == "modify":
        _, _, table, column, _, old, new = change
        old, new = (_short(one) for one in (old, new))
        what = f"`{table}.{column}` has {kind} {new} in the models, and {old} when migrated"
        return differs(what, line)
    one = change[-1] if kind == "column" else change[1]
    if isinstance(one, Column):
        subject = f"{change[2]}.{one.name}"
    elif kind.startswith("table"):
        subject = f"{one.fullname}"  # Not the subclass of str that SQLAlchemy keeps.
    elif hasattr(one, "columns"):
        subject = f"{one.table.name} ({', '.join(column.name for column in one.columns)})"
    else:  # A plugin of Alembic's may compare other things.
        subject = str(getattr(one, "signature", ""))
    if verb == "add" and kind in ("table", "column"):
        return missing(subject, line, kind == "table")
    where = "the models" if verb in ("add", "create") else "the migrated database"
    kind = kind.replace("fk", "foreign key").replace("_", " ")
    return differs(f"the {kind} `{subject}` is only in {where}", line)


def _short(value: Any) -> str:
    """Words a type, a default or a flag, with no address of an object."""
    value = getattr(value, "arg", value)
    return repr(value) if isinstance(value, TypeEngine) else str(value)

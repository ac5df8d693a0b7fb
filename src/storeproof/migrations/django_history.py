"""Django's migrations on one alias of `DATABASES`, each run by Django's own executor."""

import inspect
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from sqlalchemy import JSON, Uuid
from sqlalchemy.dialects.postgresql import INET

from storeproof.findings.places import Places
from storeproof.migrations.events import Issue, Line
from storeproof.migrations.history import Hints, History, Step, differs, missing, several_heads
from storeproof.observe.guard.guard import Guard
from storeproof.providers.api.namespace import Namespace
from storeproof.providers.sql.namespace import SqlNamespace

_TYPES: dict[str, Any] = {"JSONField": JSON(), "UUIDField": Uuid(), "GenericIPAddressField": INET()}
"""The fields that some databases store as plain text."""


def _django(module: str) -> Any:
    return import_module(f"django.{module}")


def django_histories(
    namespaces: Sequence[Namespace], guard: Guard, places: Places
) -> list["DjangoHistory"]:
    """Gives a history for each database that was lent to an alias, with `default` first."""
    if not _django("apps").apps.ready:
        import_module("django").setup()
    with suppress(RuntimeError):  # The project's test command has done it.
        _django("test.utils").setup_test_environment()  # So that a migration sends no real mail.
    connections = _django("db").connections
    found: dict[SqlNamespace, str] = {}
    for alias in sorted(connections, key=lambda alias: alias != "default"):
        settings = connections[alias].settings_dict
        for namespace in namespaces:
            names = namespace.name in f"{settings['NAME']} {settings['USER']}"
            is_real = not settings["ENGINE"].endswith(".dummy")
            is_its = names or (is_real and namespace.provider.settings.disposable)
            if is_its and isinstance(namespace, SqlNamespace):
                found.setdefault(namespace, alias)
    for namespace in found:
        connections.close_all()
        namespace.provider.wipe(namespace.name)  # Django plans by what it finds applied.
    return [DjangoHistory(alias, namespace, guard, places) for namespace, alias in found.items()]


class DjangoHistory(History):
    own_table = "django_migrations"

    def __init__(self, alias: str, namespace: SqlNamespace, guard: Guard, places: Places) -> None:
        super().__init__(namespace, guard, places)
        self._connection = _django("db").connections[alias]
        with self._connected():
            self._executor = _django("db.migrations.executor").MigrationExecutor(self._connection)
        self._loader = loader = self._executor.loader
        self._plan = self._executor.migration_plan(loader.graph.leaf_nodes(), clean_start=True)
        self.steps = [self._step(number, one) for number, (one, _) in enumerate(self._plan)]
        self._states = {
            0: _django("db.migrations.state").ProjectState(real_apps=loader.unmigrated_apps)
        }
        """The models before each step."""
        replaced = set(loader.disk_migrations) - set(loader.graph.nodes)
        if ours := [key for key in replaced if self._file_of(loader.disk_migrations[key])]:
            self.notes.append(f"Not checked: {len(ours)} migrations that a squashed one replaces.")

    def prepare(self) -> None:
        """Does what `migrate --run-syncdb` does first, as Django's test runner would."""
        with self._connected():
            for app in _django("apps").apps.get_app_configs():
                if hasattr(app.module, "__path__") and find_spec(f"{app.name}.management"):
                    import_module(f"{app.name}.management")  # It may connect to the signal.
            self._connection.prepare_database()
            _django("core.management.sql").emit_pre_migrate_signal(
                0, False, self._connection.alias, apps=self._states[0].apps, plan=self._plan
            )
            command = _django("core.management.commands.migrate").Command()
            command.verbosity = 0
            command.sync_apps(self._connection, self._loader.unmigrated_apps)
            # A recorder remembers that it has seen its table.
            self._executor.recorder = type(self._executor.recorder)(self._connection)
            self._executor.recorder.ensure_schema()

    def up(self, steps: Sequence[Step]) -> None:
        with self._connected():
            for step in steps:
                state = self._executor.apply_migration(*self._before(step))
                self._states.setdefault(step.number + 1, state)

    def down(self, step: Step) -> bool:
        state, migration = self._before(step)
        if is_reversible := all(operation.reversible for operation in migration.operations):
            with self._connected():
                self._executor.unapply_migration(state, migration)
        return is_reversible

    def hints(self, step: Step) -> Hints:
        """Reads the models before the step, and then those after it for what those do not say."""
        hints: Hints = {}
        for state in self._states[step.number], self._states[step.number + 1]:
            for model in state.apps.get_models():
                for field in model._meta.local_concrete_fields:
                    labels = [value for value, _ in field.flatchoices if value not in ("", None)]
                    if hint := labels or _TYPES.get(field.get_internal_type()):
                        hints.setdefault((model._meta.db_table, field.column), hint)
        return hints

    def compare_with_models(self) -> list[Issue]:
        issues = []
        for app, names in self._loader.detect_conflicts().items():
            line = self.line_with(self._path_of(self._loader.graph.nodes[app, names[-1]]), "depend")
            heads = [f"{app}.{name}" for name in names]
            issues.append(several_heads(heads, line, "manage.py makemigrations --merge"))
        with self._connected():
            issues += self._missing()
        return issues + self._unwritten({issue.subject for issue in issues})

    def spellings(self, step: Step) -> list[str]:
        return [step.name, *step.name.split(".", 1)]

    def close_projects(self) -> None:
        _django("db").connections.close_all()
        super().close_projects()

    @contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            with self.guard.guarding():
                yield
        finally:
            # A migration that fails on SQLite can leave Django inside an atomic block.
            self._connection.close()
            vars(self._connection).update(
                connection=None, in_atomic_block=False, needs_rollback=False, savepoint_ids=[]
            )
            self._connection.atomic_blocks = []

    def _before(self, step: Step) -> tuple[Any, Any]:
        """Gives a copy of the models before the step, and its migration."""
        state = self._states[step.number]
        # They are rendered here once, so that each copy has them.
        for apps in state.apps, _django("apps").apps:
            if model := apps.all_models.get("contenttypes", {}).get("contenttype"):
                model.objects.clear_cache()  # It may hold rows of an earlier attempt.
        return state.clone(), self._plan[step.number][0]

    def _step(self, number: int, migration: Any) -> Step:
        return Step(number, str(migration), self._path_of(migration), self._file_of(migration))

    def _path_of(self, thing: Any) -> str:
        return str(sys.modules[thing.__module__].__file__)

    def _file_of(self, thing: Any) -> str:
        return self.places.file_name(self._path_of(thing), thing.__module__)

    def _line_of_model(self, model: Any, field: str = "") -> Line:
        try:
            lines, first = inspect.getsourcelines(model)
        except OSError:  # It was made by a call, not by a class statement.
            lines, first = [], 1
        found = (n for n, text in enumerate(lines) if text.split()[:2] == [field, "="])
        return self.line_at(self._path_of(model), first + next(found, 0), model.__name__)

    def _missing(self) -> Iterator[Issue]:
        """Compares the project's models with the tables that are really there."""
        connection, router = self._connection, _django("db").router
        introspection, fold = (
            connection.introspection,
            connection.introspection.identifier_converter,
        )
        tables = set(introspection.table_names(include_views=True))
        for model in _django("apps").apps.get_models(include_auto_created=True):
            meta, owner = model._meta, model._meta.auto_created or model
            is_here = meta.can_migrate(connection) and router.allow_migrate_model(
                connection.alias, model
            )
            # A name in quotes may hold a schema, which Django's introspection does not look in.
            if not is_here or not self._file_of(owner) or '"' in meta.db_table:
                continue
            if meta.app_label in self._loader.unmigrated_apps:
                what = f"the app {meta.app_label} has no migrations, so `migrate` skips its tables"
                yield differs(what, self._line_of_model(owner))
            elif fold(meta.db_table) not in tables:
                yield missing(meta.db_table, self._line_of_model(owner), is_table=True)
            else:
                with connection.cursor() as cursor:
                    found = introspection.get_table_description(cursor, meta.db_table)
                columns = {column.name.lower() for column in found}
                for field in meta.local_concrete_fields:
                    if field.column.lower() not in columns and field.db_type(connection):
                        line = self._line_of_model(owner, field.name)
                        yield missing(f"{meta.db_table}.{field.column}", line, is_table=False)

    def _unwritten(self, reported: set[str]) -> list[Issue]:
        """Lists what else `makemigrations` would write."""
        apps, graph = _django("apps").apps, self._loader.graph
        now = _django("db.migrations.state").ProjectState.from_apps(apps)
        detector = _django("db.migrations.autodetector").MigrationAutodetector
        with _django("utils.translation").override(None):
            changes = detector(self._loader.project_state(), now).changes(graph)
        issues = []
        for app, migrations in changes.items():
            steps = [one for one in self.steps if one.file and one.name.startswith(f"{app}.")]
            for operation in (one for new in migrations for one in new.operations if steps):
                if _made_by(operation, apps, app) not in reported:
                    what = f"makemigrations would write: {operation.describe()}, in {app}"
                    issues.append(differs(what, self.line_of(steps[-1], "")))
        return issues


def _made_by(operation: Any, apps: Any, app: str) -> str:
    """Names the table or the column that the operation adds, if any."""
    if type(operation).__name__ == "CreateModel":
        return str(apps.get_model(app, operation.name)._meta.db_table)
    if type(operation).__name__ == "AddField":
        meta = apps.get_model(app, operation.model_name)._meta
        return f"{meta.db_table}.{meta.get_field(operation.name).column}"
    return ""

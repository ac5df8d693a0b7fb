"""Which line of the application a statement belongs to."""

import inspect
import re
from functools import cache, wraps
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple
from unittest import TestCase

from wrapt import register_post_import_hook

from storeproof.observe.callers import frames, is_application, source_line

_NOT_THE_APPLICATION = re.compile(
    r"(^|/)(tests?|migrations|alembic)/|(^|/)(conftest|tests?|tests?_\w*|\w*_tests?)\.py$"
)
_NOT_THE_CALLERS_SQL = (
    *(f"django.contrib.{name}" for name in ("auth", "sessions", "contenttypes", "sites")),
    # Above these is only middleware, which passes the request on.
    *("django.core.handlers", "starlette.routing", "flask.app"),
)
_ORM_WRITES_THE_FILTER = {
    "sqlalchemy.orm.unitofwork": ("execute",),
    "sqlalchemy.orm.loading": ("load_on_pk_identity", "_load_on_pk_identity"),
    "sqlalchemy.orm.strategies": ("_emit_lazyload", "_load_for_path", "_load"),
    "django.db.models.base": ("save_base", "delete", "refresh_from_db", "_perform_unique_checks"),
    "django.db.models.sql.subqueries": ("delete_batch", "update_batch"),
    "django.db.models.query": ("prefetch_one_level", "bulk_update"),
    "django.db.models.fields.related_descriptors": ("__get__", "_add_items", "_remove_items"),
    "peewee": ("save", "delete_instance", "get_rel_instance"),
    "tortoise.models": ("save", "delete", "refresh_from_db"),
}


class Place(NamedTuple):
    file: str
    """From the project's folder, or from where the package is installed."""
    line: int
    function: str
    path: str


class Places:
    def __init__(self, root: Path) -> None:
        self.test_file = ""
        self.test_class: type = object
        self._root = root.resolve()
        self.file_name = cache(self._relative)

    def follow_querysets(self) -> None:
        """Makes each Django queryset remember the line that filtered it."""
        register_post_import_hook(self._mark_querysets, "django.db.models.sql.query")

    def of(self, sql: str) -> tuple[Place | None, bool]:
        """Gives its place, unless a test sent it, and whether an ORM wrote its conditions."""
        place, is_generated, model = None, False, None
        for frame in frames():
            module, name = frame.f_globals.get("__name__", ""), frame.f_code.co_name
            is_generated |= name in _ORM_WRITES_THE_FILTER.get(module, ())
            if module == "django.db.models.sql.compiler" and name == "execute_sql":
                query = frame.f_locals["self"].query
                marked = getattr(getattr(query, "inner_query", query), "storeproof_place", None)
                place, model = place or (marked and Place(*marked)), query.model
            elif module == "django.db.models.deletion" and name in ("collect", "delete"):
                origin = getattr(frame.f_locals["self"], "origin", None)  # New in Django 4.1.
                if model and not _is_deleting(origin, model):
                    return None, True
                # The queryset that is being deleted has the application's own filter.
                is_generated |= not place
            elif module.startswith(_NOT_THE_CALLERS_SQL):
                return place, is_generated
            elif file := self.file_name(frame.f_code.co_filename, module):
                if self.is_test_code(file, frame):
                    return place, is_generated
                code = frame.f_code
                here = Place(
                    file, frame.f_lineno, function_name(code.co_qualname), code.co_filename
                )
                if not _was_given(frame, sql):
                    return (here if is_generated else place or here), is_generated
        line = source_line()  # A worker thread has only the line that gave it its job.
        if not place and line and (file := self.file_name(line.code.co_filename, line.module)):
            if not _NOT_THE_APPLICATION.search(file):
                function = function_name(line.code.co_qualname)
                place = Place(file, line.number, function, line.code.co_filename)
        return place, is_generated

    def _relative(self, filename: str, module: str) -> str:
        """Gives a file's name within the project, or a blank for a library's."""
        path, package = Path(filename).resolve(), module.partition(".")[0]
        if not is_application(module) or not path.is_file():
            return ""
        if {"site-packages", "dist-packages"} & set(path.parts):
            # The project itself may be installed.
            homes = self._root / package, self._root / "src" / package
            is_ours = any((home / "__init__.py").is_file() for home in homes)
            depth = module.count(".") + 1 + (path.name == "__init__.py")
            return "/".join(path.parts[-depth:]) if is_ours else ""
        return path.relative_to(self._root).as_posix() if path.is_relative_to(self._root) else ""

    def is_test_code(self, file: str, frame: FrameType) -> bool:
        """Says whether the frame is of a test, a fixture, a suite's class or a helper of theirs.

        A class beside the tests, such as a store in a small example, is not. A helper outside the
        test files says so as it does to pytest, with `__tracebackhide__` in its module.
        """
        owner = frame.f_globals.get(frame.f_code.co_qualname.partition(".")[0])
        is_of_the_test = isinstance(owner, type) and (
            issubclass(self.test_class, owner) or issubclass(owner, TestCase)
        )
        if frame.f_code.co_filename == self.test_file:
            return is_of_the_test or not isinstance(owner, type)
        is_helper = frame.f_globals.get("__tracebackhide__") is True
        return is_of_the_test or is_helper or bool(_NOT_THE_APPLICATION.search(file))

    def _mark_querysets(self, module: Any) -> None:
        """Patches `Query.add_q` to note the place.

        A queryset is lazy: it runs in a template, a generic view or the test itself.
        """
        add_filter = module.Query.add_q

        @wraps(add_filter)
        def marking(query: Any, *args: Any, **kwargs: Any) -> Any:
            if not hasattr(query, "storeproof_place"):
                place, is_generated = self.of("")
                if place and not is_generated:
                    query.storeproof_place = tuple(place)
            return add_filter(query, *args, **kwargs)

        module.Query.add_q = marking


def is_test_file(file: str) -> bool:
    return bool(_NOT_THE_APPLICATION.search(file))


def _is_deleting(origin: Any, model: Any) -> bool:
    """Whether Django was asked to delete from this model, and has not reached it by a cascade."""
    asked = origin if hasattr(origin, "_meta") else getattr(origin, "model", model)
    return asked._meta.concrete_model is model._meta.concrete_model


def function_name(qualified: str) -> str:
    return re.sub(r"\.<\w+>", "", qualified)


def _was_given(frame: FrameType, sql: str) -> bool:
    """Whether it is a helper, which sends the statement that its caller made."""
    names, _, _, values = inspect.getargvalues(frame)
    for value in map(values.get, names):
        if type(value) is str:
            if len(value) > 12 and " " in value and sql.lstrip()[:12] == value.lstrip()[:12]:
                return True
        elif any(base.__name__ == "Executable" for base in type(value).__mro__):
            return type(value).__module__.startswith(("sqlalchemy", "sqlmodel"))
    return False

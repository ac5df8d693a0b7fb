"""Finds the line that built a query, which may be far from the line that sends it."""

from functools import wraps
from typing import Any

from wrapt import register_post_import_hook

from storeproof.findings.places import Place, Places
from storeproof.observe.callers import frames

_MARK = "storeproof_built_at"
_QUERY_CLASSES = {
    "django.db.models.sql.query": "Query",
    "sqlalchemy.orm.query": "Query",
    "sqlalchemy.sql.selectable": "Select",
}
"""Each copies its attributes to the queries that are derived from it."""


class BuiltAt:
    """Patches the ORMs, for good, so that each query remembers where it was begun."""

    def __init__(self, places: Places) -> None:
        self._places = places
        for module in _QUERY_CLASSES:
            register_post_import_hook(self._mark_queries, module)

    def of(self, sql: str) -> Place | None:
        """Gives the place of the statement that is being sent. It may be a test's."""
        for frame in frames():
            query, module = None, frame.f_globals.get("__name__")
            if module == "django.db.models.sql.compiler":
                query = getattr(frame.f_locals.get("self"), "query", None)
            elif module == "sqlalchemy.engine.base":
                query = frame.f_locals.get("elem")
            if marked := getattr(query, "__dict__", {}).get(_MARK):
                return Place(*marked)
        return self._places.of(sql)[0] or self._innermost()

    def _innermost(self) -> Place | None:
        for frame in frames():
            code, module = frame.f_code, frame.f_globals.get("__name__", "")
            if file := self._places.file_name(code.co_filename, module):
                return Place(file, frame.f_lineno, code.co_qualname, code.co_filename)
        return None

    def _mark_queries(self, module: Any) -> None:
        kind = getattr(module, _QUERY_CLASSES[module.__name__])
        begin = kind.__init__

        @wraps(begin)
        def marking(query: Any, *args: Any, **kwargs: Any) -> None:
            begin(query, *args, **kwargs)
            place = self._innermost()
            vars(query)[_MARK] = place and tuple(place)

        kind.__init__ = marking

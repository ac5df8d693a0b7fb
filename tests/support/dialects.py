"""Compiles statements for SQL Server and Oracle, and looks for the traps that are known of them.

Neither server is reached, so this shows no more than that those traps are avoided.
"""

import inspect
import re
from contextlib import contextmanager
from weakref import WeakSet

from sqlalchemy import Column, Delete, Engine, Insert, Select, Table, Update, event
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.schema import ExecutableDDLElement
from sqlalchemy.sql import elements, functions, operators, selectable, visitors

from tests.support.table_traps import DIALECTS, is_lob, on_oracle, table_traps

MAX_IN_LIST = 1000
MAX_PARAMETERS = 2098
"""SQL Server takes 2,100, and the driver uses two."""

FUNCTIONS = {
    *["abs", "avg", "coalesce", "count", "dense_rank", "lower", "max", "min", "nullif", "rank"],
    *["replace", "row_number", "sum", "upper"],
}
PATTERNS = {
    "nulls-order": r"\bNULLS (FIRST|LAST)\b",
    "is-boolean": r"\bIS (NOT )?(0|1|true|false)\b",
}
RAW_PATTERNS = PATTERNS | {
    "raw-dialect": r"\b(LIMIT|ON CONFLICT|RETURNING|FOR UPDATE|(INSERT|UPDATE) OR)\b|\|\|"
}
NULL_TESTS = (operators.is_, operators.is_not)
LIKES = re.compile("like|contains|startswith|endswith")


def statement_traps(statement, column_keys=None):
    """Each is `code: what and where`. `column_keys` are those of an INSERT's or UPDATE's values."""
    compiled = {}
    for server, dialect in DIALECTS.items():
        try:
            compiled[server] = str(statement.compile(dialect=dialect, column_keys=column_keys))
        except (SQLAlchemyError, AttributeError) as error:
            # One dialect's own construct, such as an upsert, can trip another's compiler.
            return [f"does-not-compile: on {server}: {error}"]
    found = text_traps(compiled["SQL Server"], PATTERNS)
    for part in visitors.iterate(statement):
        if isinstance(part, Select):
            found += _locking(part, part is statement, compiled["SQL Server"])
            found += _selection(part)
        elif isinstance(part, selectable.CompoundSelect) and "ALL" not in part.keyword.value:
            found += _lobs(part.selected_columns, "in a set operation")
        elif isinstance(part, Insert | Update | Delete):
            found += _writing(part, column_keys or ())
        elif isinstance(part, elements.TextClause):
            found += text_traps(part.text)
        else:
            found += _expression(part)
    return list(dict.fromkeys(found))


def text_traps(sql, patterns=RAW_PATTERNS):
    matches = {code: re.search(pattern, sql, re.IGNORECASE) for code, pattern in patterns.items()}
    return [f"{code}: {match[0]} is not valid on both" for code, match in matches.items() if match]


def value_traps(sql, rows):
    """Those that depend on the values: `sql` is as SQLite got it, and so is each row of values."""
    found = []
    if len(rows[0]) > MAX_IN_LIST:
        if re.search(rf"\bIN \((\?, ){{{MAX_IN_LIST}}}", sql):
            found.append(f"long-in-list: Oracle takes {MAX_IN_LIST} values: use in_chunks")
        if len(rows[0]) > MAX_PARAMETERS:
            found.append(f"many-parameters: SQL Server takes {MAX_PARAMETERS}")
    is_like = " LIKE " in sql
    for row in rows:
        for index, value in enumerate(row):
            if value in ("", b""):
                # Looking for it finds nothing there, and nothing here as long as none is stored.
                if not sql.split("?")[index].endswith(" = "):
                    found.append("empty-string: Oracle reads it as NULL")
            elif is_like and isinstance(value, str) and re.search(r"(?<![/\\!^])\[", value):
                if re.search(r" LIKE [^?,]{0,12}$", sql.split("?")[index]):
                    found.append("like-bracket: an unescaped [ is a wildcard on SQL Server")
    return list(dict.fromkeys(found))


def _locking(select, is_outermost, on_mssql):
    if select._for_update_arg is None:
        return
    if "UPDLOCK" not in on_mssql:
        yield "lost-lock: FOR UPDATE vanishes on SQL Server: use a guarded UPDATE, or lock_row"
    if not is_outermost:
        yield "lost-lock: FOR UPDATE vanishes from a subquery on Oracle"
    if select._has_row_limiting_clause:
        yield "limited-lock: Oracle refuses FOR UPDATE with a limit"


def _selection(select):
    order = [_bare(term) for term in select._order_by_clauses]
    values = [*map(_bare, select.selected_columns), *order]
    yield from _conditions(values)
    yield from _lobs([*order, *select._group_by_clauses], "is sorted or grouped")
    if select._distinct:
        yield from _lobs(select.selected_columns, "is under DISTINCT")
    for place, term in enumerate(order):
        if isinstance(term, Column) and term.nullable and not _rules_out_null(select, term):
            flags = [one for one in order[:place] if isinstance(one, elements.Case)]
            if not any(part is term for flag in flags for part in visitors.iterate(flag)):
                yield f"null-order: servers sort NULL in {term} differently: sort by a CASE first"


def _rules_out_null(select, column):
    pending = list(select._where_criteria)
    while pending:
        term = _bare(pending.pop())
        if isinstance(term, elements.BooleanClauseList) and term.operator is operators.and_:
            pending += term.clauses
        elif isinstance(term, elements.BinaryExpression) and term.left is column:
            return True
    return False


def _writing(statement, column_keys):
    values = {getattr(k, "key", k): v for k, v in (getattr(statement, "_values", 0) or {}).items()}
    yield from _conditions(map(_bare, values.values()))
    if isinstance(statement, Insert):
        return
    if statement._returning:
        yield "returning: pyodbc's row count cannot be trusted beside it"
    for column in statement.table.c if isinstance(statement, Update) else ():
        if getattr(column, "identity", None) and column.key in (*values, *column_keys):
            yield f"identity-update: SQL Server cannot update {column}"


def _expression(part):
    if isinstance(part, elements.Tuple):
        yield "row-value: SQL Server compares no tuples: expand the condition"
    elif isinstance(part, elements.BinaryExpression) and part.operator not in NULL_TESTS:
        yield from _lobs([part.left, part.right], "is compared")
        is_like = LIKES.search(getattr(part.operator, "__name__", ""))
        if is_like and on_oracle(part.left.type) == "RAW":
            yield f"binary-like: LIKE on {part.left} matches its hex on Oracle"
    elif isinstance(part, functions.Function):
        name = part.name.lower()
        if name not in FUNCTIONS or (name in ("min", "max") and len(part.clauses) > 1):
            yield f"function: {name}() is not known to be the same on both"
        elif name != "coalesce":
            yield from _lobs(part.clauses, f"is given to {name}()")


def _conditions(values):
    for value in values:
        is_test = isinstance(value, elements.BinaryExpression | elements.UnaryExpression) and (
            value.operator is operators.inv or operators.is_comparison(value.operator)
        )
        if is_test or isinstance(value, selectable.Exists | elements.BooleanClauseList):
            yield "condition-as-value: neither has a boolean expression: wrap it in a CASE"


def _lobs(values, how):
    for value in values:
        if not isinstance(value, elements.BindParameter) and is_lob(value.type):
            yield f"compared-lob: {value} {how}, and is a LOB on Oracle"


def _bare(term):
    """Without its label, brackets or direction."""
    wrappers = elements.Label | elements.Grouping | elements._label_reference
    while isinstance(term, wrappers) or getattr(term, "modifier", None):
        term = term.element
    return term


class Checker:
    """Checks what is sent to SQLite. A statement is compiled once, however often it is sent."""

    def __init__(self, is_ours=lambda: True):
        """`is_ours` is asked while a new statement is being sent."""
        self.traps = {}
        """For each trap not yet taken, an example of SQL that has it."""
        self.checked = 0
        self._is_ours = is_ours
        self._compiled = WeakSet()
        self._keys = set()
        self._tables = WeakSet()

    @contextmanager
    def listening(self):
        event.listen(Engine, "before_cursor_execute", self.saw)
        try:
            yield self
        finally:
            event.remove(Engine, "before_cursor_execute", self.saw)

    def saw(self, connection, cursor, sql, values, context, many):
        if connection.dialect.name != "sqlite":
            return
        rows = values if many and values and isinstance(values[0], tuple | list) else [values]
        found = value_traps(sql, rows)
        compiled = context.compiled if context else None
        if compiled is None:
            found += text_traps(sql)
        elif compiled not in self._compiled and self._is_ours():
            self._compiled.add(compiled)
            found += self._new(compiled)
        if found and self._is_ours():
            self.traps |= dict.fromkeys(found, sql[:500])

    def _new(self, compiled):
        statement = compiled.statement
        if isinstance(statement, ExecutableDDLElement):
            element = getattr(statement, "element", None)
            return self._new_tables([getattr(element, "table", element)])
        # SQLite's SQL would not do as a key, since hints and locks leave no mark on it.
        keys = compiled.column_keys
        key = (compiled.cache_key.key, *(keys or ())) if compiled.cache_key else object()
        if key in self._keys:
            return []
        self._keys.add(key)
        self.checked += 1
        tables = [getattr(part, "table", part) for part in visitors.iterate(statement)]
        return statement_traps(statement, keys) + self._new_tables(tables)

    def _new_tables(self, parts):
        tables = {part for part in parts if isinstance(part, Table) and part not in self._tables}
        self._tables |= tables
        return [trap for table in tables for trap in table_traps(table)]


def sent_by_a_contract():
    """Whether a shipped contract is sending this statement, and not a reset or a reflection."""
    frame = inspect.currentframe()
    while frame := frame.f_back:
        module = frame.f_globals.get("__name__", "")
        if module == "sqlalchemy.engine.reflection":
            return False
        if module.startswith("storeproof."):
            return module.startswith("storeproof.suites.") or module.endswith(
                "providers.lifecycle.schema"
            )
    # An async engine sends from a greenlet, whose stack ends short of the store.
    return True

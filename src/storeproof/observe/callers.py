"""Who is behind an operation: the test, the actor, and the application's source line."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, wraps
from types import CodeType, FrameType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from wrapt import register_post_import_hook

_BELOW_THE_APPLICATION = {
    *sys.stdlib_module_names,
    *("psycopg", "psycopg2", "psycopg_pool", "asyncpg", "aiosqlite", "aioodbc", "oracledb"),
    *("pymysql", "MySQLdb", "aiomysql", "asyncmy", "pg8000", "mysql", "mariadb", "apsw"),
    *("pymssql", "mssql_python"),
    *("sqlalchemy", "sqlmodel", "flask_sqlalchemy", "alembic", "databases"),
    *("django", "mssql", "peewee", "playhouse", "tortoise"),
    *("anyio", "asgiref", "wrapt", "_pytest", "pluggy"),
}
ENGINE = {
    *("", "__main__", "authoring", "bootstrap", "cli", "commands", "concurrency", "config"),
    *("adoption", "coverage_gate", "declarations", "findings", "hazards", "integrations", "launch"),
    *("migrations", "mutation", "observe", "plugin", "problems", "providers", "proxies"),
    *("pyproject", "races", "realtime", "report", "systems", "writing"),
}
"""The parts of this package that run tests. Any other is a library, as a third party's would be."""
_SET_UP = {
    "sqlalchemy.pool.base": {"__connect"},
    "sqlalchemy.engine.default": {"_do_ping_w_event"},
    "django.db.backends.base.base": {"connect", "close_if_health_check_failed"},
    "django.db.backends.postgresql.base": {"ensure_timezone"},
    "django.db.backends.mysql.base": {"mysql_server_data"},
    "django.db.backends.mysql.features": {"_mysql_storage_engine"},
    "django.db.backends.sqlite3.features": {"supports_json_field"},
    "mssql.base": {"_fetch_server_properties"},
    "peewee": {"connect"},
    "tortoise.backends.sqlite.client": {"create_connection"},
    "tortoise.backends.mysql.client": {"create_connection"},
    "psycopg._typeinfo": {"_fetch", "_fetch_async"},
    "psycopg_pool.pool": {"_connect", "_reset_connection", "check_connection"},
    "psycopg_pool.pool_async": {"_connect", "_reset_connection", "check_connection"},
    "asyncpg.connection": {"reset", "set_type_codec", "set_builtin_type_codec"},
    "asyncpg.pool": {"_get_new_connection"},
    "pymysql.connections": {"connect", "__init__"},
    "aiomysql.connection": {"_connect"},
    "MySQLdb.connections": {"__init__"},
    "mysql.connector.abstracts": {"connect"},
    "mysql.connector.aio.connection": {"connect"},
}
"""The functions in which a driver, a pool or an ORM prepares a connection."""
_OTHER_TOOLS = {
    *("coverage", "pytest_cov", "testmon", "pytest_monitor", "hypothesis", "mypy", "filelock"),
    *("IPython", "nbformat", "pre_commit"),
    *(f"_pytest.{name}" for name in ("pathlib", "tmpdir", "cacheprovider", "logging", "junitxml")),
}
"""Packages and modules that keep files of their own while tests run."""
_INTROSPECTION = ("sqlalchemy.engine.reflection", "playhouse.reflection")
_ASKS_ABOUT_TABLES = {
    *("has_table", "has_multi_table", "has_sequence", "has_index", "has_type", "has_schema"),
    *("get_tables", "get_views", "get_columns", "get_indexes", "get_primary_keys"),
    "get_foreign_keys",
}
_CACHES = ("diskcache", "requests_cache", "hishel")
"""Packages whose SQLite file is never the application's database."""
_GREENLET_MODULES = ("sqlalchemy.util.concurrency", "sqlalchemy.util._concurrency_py3k")


class Caller(NamedTuple):
    test: str | None = None
    """The node id of the test for which the code runs."""
    actor: Any = None


class SourceLine(NamedTuple):
    code: CodeType
    number: int
    module: str

    def __str__(self) -> str:
        return f"{self.code.co_filename}:{self.number}"


class EndsThreadQuietly(BaseException):
    """Ends a thread with no traceback, since Storeproof reports the reason itself."""


CALLER: ContextVar[Caller] = ContextVar("storeproof_caller", default=Caller())  # noqa: B039
STARTED_BY: WeakKeyDictionary[threading.Thread, Caller] = WeakKeyDictionary()


class _Thread(threading.local):
    """The line that gave this thread its job.

    It is no context variable, since asyncio and asgiref run a job in a context copied before
    `submit`.
    """

    handed_over_at: SourceLine | None = None


_thread = _Thread()


@contextmanager
def calling(caller: Caller) -> Iterator[None]:
    earlier = CALLER.get()
    CALLER.set(caller)
    try:
        yield
    finally:
        CALLER.set(earlier)


def source_line() -> SourceLine | None:
    """The innermost line of the application, or else the one that gave this thread its job."""
    for frame in frames():
        if is_application(module := frame.f_globals.get("__name__", "")):
            return SourceLine(frame.f_code, frame.f_lineno, module)
    return _thread.handed_over_at


def is_other_tool() -> bool:
    """Whether the nearest caller outside Python's own library is a tool such as coverage."""
    for frame in frames():
        package = (module := frame.f_globals.get("__name__", "")).partition(".")[0]
        if package not in sys.stdlib_module_names and not module.startswith("storeproof.observe"):
            return package in _OTHER_TOOLS or module in _OTHER_TOOLS
    return False


def is_cache(line: SourceLine | None) -> bool:
    return line is not None and line.module.partition(".")[0] in _CACHES


def is_connection_set_up() -> bool:
    for frame in frames():
        module = frame.f_globals.get("__name__", "")
        if module in _SET_UP and frame.f_code.co_name in _SET_UP[module]:
            return True
        if module == "_pytest.python":  # The rest of the stack is pytest's.
            break
    return False


def is_introspection() -> bool:
    """Whether an ORM is asking the database about itself, which it may do by trial and error."""
    for frame in frames():
        module = frame.f_globals.get("__name__", "")
        if is_application(module):
            return False
        is_of_django = module.endswith((".introspection", ".features"))
        if is_of_django or module in _INTROSPECTION or frame.f_code.co_name in _ASKS_ABOUT_TABLES:
            return True
    return False


def dialect() -> str:
    """Names the SQLAlchemy dialect or the Django engine that is sending a statement, if any."""
    for frame in frames():
        module = frame.f_globals.get("__name__", "")
        if module == "sqlalchemy.engine.base" and hasattr(frame.f_locals.get("self"), "dialect"):
            found = frame.f_locals["self"].dialect
            is_named_apart = found.is_async and found.driver in ("psycopg", "oracledb")
            return f"{found.name}+{found.driver}{'_async' if is_named_apart else ''}"
        if module == "django.db.backends.utils" and hasattr(frame.f_locals.get("self"), "db"):
            return str(frame.f_locals["self"].db.settings_dict["ENGINE"])
        if is_application(module):
            break
    return ""


def is_dropping_all() -> bool:
    """Says whether SQLAlchemy's `drop_all` is sending the statement."""
    return any(
        frame.f_globals.get("__name__") == "sqlalchemy.sql.ddl"
        and frame.f_code.co_name == "visit_metadata"
        and type(frame.f_locals["self"]).__name__ == "SchemaDropper"
        for frame in frames()
    )


def hides_parameters() -> bool:
    """Whether the statement comes from a SQLAlchemy engine that keeps its values out of logs."""
    for frame in frames():
        if frame.f_code.co_name in ("_exec_single_context", "_exec_insertmany_context"):
            return bool(frame.f_locals["self"].engine.hide_parameters)
    return False


def frames() -> Iterator[FrameType]:
    """Yields the stack's frames, innermost first.

    It includes those of the greenlet for which SQLAlchemy is awaiting the driver.
    """
    frame: FrameType | None = sys._getframe(1)
    while frame:
        # The module first, since reading `f_code` raises an audit event.
        module = frame.f_globals.get("__name__")
        if module in _GREENLET_MODULES and frame.f_code.co_name == "greenlet_spawn":
            inner = getattr(frame.f_locals.get("context"), "gr_frame", None)
            while inner:
                yield inner
                inner = inner.f_back
        yield frame
        frame = frame.f_back


@cache
def is_application(module: str) -> bool:
    """Says whether a module is none of Python, a driver, an ORM, pytest and this engine."""
    package, _, rest = module.partition(".")
    if package == "storeproof":
        return rest.partition(".")[0] not in ENGINE
    return package not in _BELOW_THE_APPLICATION


def handed_over(job: Callable[..., Any]) -> Callable[..., Any]:
    """The job, to be run on another thread for the present caller."""
    caller, line = CALLER.get(), source_line()

    def run(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        _thread.handed_over_at = line
        with calling(caller):
            return job(*args, **kwargs)

    return run


@cache
def follow_threads() -> None:
    """Makes work that is given to a new thread or an executor stay its caller's.

    Python passes context variables to neither, and has no hook for it.
    """
    start = threading.Thread.start

    @wraps(start)
    def start_for_caller(thread: threading.Thread) -> None:
        if CALLER.get() != Caller() and thread.ident is None:
            STARTED_BY[thread] = CALLER.get()
            run = handed_over(thread.run)

            def run_for_caller() -> None:
                del vars(thread)["run"]  # It refers to the thread.
                with suppress(EndsThreadQuietly):
                    run()

            vars(thread)["run"] = run_for_caller
        start(thread)

    threading.Thread.start = start_for_caller  # type: ignore[method-assign,assignment]
    # That module cannot be imported once Python is exiting, which is when a child may get here.
    register_post_import_hook(_follow_executors, "concurrent.futures.thread")


def _follow_executors(module: Any) -> None:
    submit = module.ThreadPoolExecutor.submit

    def submit_for_caller(pool: Any, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        # A subclass may pickle its jobs, as InterpreterPoolExecutor does.
        if CALLER.get() == Caller() or "Interpreter" in type(pool).__name__:
            return submit(pool, job, *args, **kwargs)
        job = handed_over(job)
        # A worker that the pool starts now will serve others too.
        with calling(Caller()):
            return submit(pool, job, *args, **kwargs)

    module.ThreadPoolExecutor.submit = submit_for_caller

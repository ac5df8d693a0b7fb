"""Each private name of another project that Storeproof relies on. A failure here says which.

The drivers' seams are checked by tests/observe/test_conformance.py, and the redaction of pytest's
reports by tests/plugin/test_passwords.py.
"""

import asyncio
import inspect
import pkgutil
import sys
import threading
import unittest

import pymysql
import pytest
from sqlalchemy import URL, NullPool, create_engine, event
from sqlalchemy.ext.asyncio import create_async_engine

from storeproof.hazards.actor.attempt import ActorStopped
from storeproof.hazards.actor.threads import _interrupt
from storeproof.hazards.interleave.asyncio_locks import sharing_locks
from storeproof.plugin import pytest_private
from storeproof.providers.sql.engine.reuse import EngineSnapshot


def test_pytest_can_run_an_item_again(request):
    item = request.node
    assert callable(item._initrequest) and callable(item.session._setupstate.teardown_exact)
    assert isinstance(item._report_sections, list) and item._request
    assert "log" in inspect.signature(pytest_private.call_and_report).parameters


def test_pytest_imports_the_plugins_of_p_in_one_method():
    parameters = inspect.signature(pytest.PytestPluginManager.consider_preparse).parameters
    assert list(parameters) == ["self", "args", "exclude_only"]


def test_pytest_lists_fixtures(request):
    assert pytest_private.fixture_definitions(request.node, "tmp_path")[-1].argname == "tmp_path"
    assert "tmp_path" not in list(pytest_private.autouse_names(request.node))


def test_pytest_marks_a_module_whose_asserts_it_rewrote():
    assert pytest_private.has_rewritten_asserts(sys.modules[__name__])
    assert not pytest_private.has_rewritten_asserts(asyncio)


def test_pytest_says_which_xfail_applies_and_which_parameter_list_is_empty(pytester):
    pytester.makepyfile(
        """
        import pytest

        @pytest.mark.xfail(False, reason="not here")
        @pytest.mark.xfail(reason="here")
        def test_marked(): pass

        @pytest.mark.parametrize("value", [])
        def test_empty(value): pass
        """
    )
    calls = pytester.inline_run("-p", "no:asyncio", "-p", "no:django", "-p", "no:randomly").getcalls
    marked, empty = (call.item for call in calls("pytest_runtest_protocol"))

    assert [pytest_private.xfail_reason(item) for item in (marked, empty)] == ["here", None]
    assert [*map(pytest_private.has_empty_parameter_list, (marked, empty))] == [False, True]


@pytest.mark.parametrize(
    "alter",
    [
        lambda engine: event.listen(engine, "checkout", lambda *_: None),
        lambda engine: event.listen(engine, "before_cursor_execute", lambda *_: None),
        lambda engine: engine.update_execution_options(any="thing"),
        lambda engine: setattr(engine, "hide_parameters", True),
    ],
)
def test_sqlalchemy_shows_that_an_engine_was_altered_and_not_merely_used(alter, tmp_path):
    engine = create_engine(f"sqlite:///{tmp_path}/a.db")
    engine.connect().close()
    snapshot = EngineSnapshot(engine)
    with engine.begin() as connection, engine.connect():
        connection.exec_driver_sql("SELECT 1")

    assert snapshot.is_unchanged()
    alter(engine)
    assert not snapshot.is_unchanged()
    engine.dispose()


def test_sqlalchemy_keeps_an_engines_isolation_level_and_its_pools_methods():
    engine = create_engine("sqlite://", isolation_level="AUTOCOMMIT")
    assert engine.dialect._on_connect_isolation_level == "AUTOCOMMIT"
    assert {"_do_get", "_do_return_conn"} <= vars(NullPool).keys()


def test_pymysql_can_send_a_command():
    assert {"_execute_command", "_read_ok_packet"} <= vars(pymysql.Connection).keys()


def test_asyncio_asks_a_lock_for_its_loop_before_it_waits():
    waits = []

    async def contend():
        async with asyncio.timeout(30):
            lock = asyncio.Lock()
            await lock.acquire()
            asyncio.get_running_loop().call_soon(lock.release)
            await lock.acquire()

    with sharing_locks(lambda primitive, future: waits.append(type(primitive)) or True):
        asyncio.run(contend())
    assert waits == [asyncio.Lock]


def test_python_can_raise_in_another_thread():
    started, stopped = threading.Event(), threading.Event()

    def spin():
        try:
            started.set()
            while True:
                stopped.wait(0.001)
        except ActorStopped:
            stopped.set()

    thread = threading.Thread(target=spin, daemon=True)
    thread.start()
    started.wait()
    _interrupt(thread)
    assert stopped.wait(30)


def test_unittest_calls_a_test_method_through_one_of_its_own():
    called = []

    class Case(unittest.TestCase):
        def runTest(self):
            called.append("method")

    case = Case()
    case._callTestMethod = lambda method: (called.append("around"), method())
    assert case.run().wasSuccessful() and called == ["around", "method"]


def test_pytest_counts_what_it_collected_on_the_terminal_reporter(pytester):
    pytester.makepyfile("def test_one(): pass")
    plugins = ("-p", "no:asyncio", "-p", "no:django", "-p", "no:randomly")
    config = pytester.inline_run(*plugins).getcall("pytest_sessionfinish").session.config
    reporter = config.pluginmanager.get_plugin("terminalreporter")

    pytest_private.uncount_collected(config, 1)
    assert reporter._numcollected == 0


def test_asyncio_can_leave_a_task_and_shows_what_is_ready():
    async def leave_and_enter():
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        asyncio.tasks._leave_task(loop, task)
        seen = asyncio.current_task()
        asyncio.tasks._enter_task(loop, task)
        before = len(loop._ready)
        loop.call_soon(print)
        return seen, len(loop._ready) - before, loop._thread_id

    assert asyncio.run(leave_and_enter()) == (None, 1, threading.get_ident())


@pytest.mark.parametrize(
    "method",
    [
        "django.db.utils:ConnectionHandler.configure_settings(self, databases)",
        "django.db.backends.base.creation:BaseDatabaseCreation._get_test_db_name(self)",
        "django.db.backends.base.creation:BaseDatabaseCreation._create_test_db(self, verbosity",
        "django.db.backends.base.creation:BaseDatabaseCreation._destroy_test_db(self, test_data",
        "django.test.testcases:TransactionTestCase._fixture_teardown(self)",
        "django.test.testcases:TransactionTestCase._reset_sequences(db_name)",
        "django.test.testcases:TransactionTestCase._databases_names(include_mirrors=True)",
        "django.db.backends.sqlite3.base:DatabaseWrapper.is_in_memory_db(self)",
        "django.test.runner:DiscoverRunner.build_suite(self, test_labels",
        "django.test.runner:DiscoverRunner.setup_databases(self, **kwargs)",
        "django.test.runner:DiscoverRunner.run_checks(self, databases)",
        "django.db.models.sql.query:Query.add_q(self, q_object",
    ],
)
def test_django_has_the_methods_that_are_patched(method):
    name, bracket, parameters = method.partition("(")

    assert str(inspect.signature(pkgutil.resolve_name(name))).startswith(bracket + parameters)


def test_sqlalchemy_passes_each_engines_url_and_options_through_one_method(monkeypatch):
    seen, usual = [], URL._instantiate_plugins

    def moved(url, options):
        seen.append((url.database, options.pop("unknown")))
        return usual(url.set(database="moved"), options)

    monkeypatch.setattr(URL, "_instantiate_plugins", moved)
    engines = (
        create_engine("sqlite:///a", unknown=1),
        create_async_engine("sqlite+aiosqlite:///b", unknown=2),
    )

    assert seen == [("a", 1), ("b", 2)]
    assert [engine.url.database for engine in engines] == ["moved", "moved"]

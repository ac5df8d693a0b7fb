"""Everything that we use of pytest's private API. tests/test_upstream.py checks each part."""

import ast
import builtins
import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, Literal
from unittest import TestCase
from unittest.mock import patch

import pytest
from _pytest.assertion import rewrite
from _pytest.compat import NOTSET
from _pytest.runner import call_and_report
from _pytest.skipping import xfailed_key
from _pytest.unittest import TestCaseFunction, UnitTestCase


def phase(item: pytest.Item, when: Literal["setup", "call"]) -> pytest.TestReport:
    """Runs a phase, and logs nothing."""
    return call_and_report(item, when, log=False)


def tear_down(
    item: pytest.Function, following: pytest.Item | pytest.Collector | None
) -> pytest.TestReport:
    """Ends the fixtures that `following` does not share."""
    try:
        return call_and_report(item, "teardown", log=False, nextitem=following)
    finally:
        item._request = False  # type: ignore[assignment]
        item.funcargs = None  # type: ignore[assignment]


def tear_down_the_rest(item: pytest.Item, nextitem: Any) -> pytest.TestReport:
    """Ends the fixtures that are left when a search stops where another iteration was expected."""
    return _report(item, "teardown", lambda: item.session._setupstate.teardown_exact(nextitem))


def tear_down_every_fixture(item: pytest.Item) -> None:
    item.session._setupstate.teardown_exact(None)


@contextmanager
def around_test_method(
    item: pytest.Item, around: Callable[[], AbstractContextManager[None]]
) -> Iterator[None]:
    """Wraps only the test method of a TestCase.

    Its set-up, method and clean-up are all in pytest's call phase.
    """
    __tracebackhide__ = True
    case: Any = getattr(item, "instance", None)
    if not isinstance(case, TestCase):
        yield
    elif not type(case).run.__module__.startswith("unittest"):
        # Another framework may call the method its own way.
        with around():
            yield
    else:
        call = getattr(case, "_callTestMethod")  # noqa: B009

        def call_test_method(method: object) -> None:
            __tracebackhide__ = True
            with around():
                call(method)

        vars(case)["_callTestMethod"] = call_test_method
        try:
            yield
        finally:
            del vars(case)["_callTestMethod"]


class GivenModule(pytest.Module):
    """A module that another runner has imported, under the name that it chose."""

    def __init__(self, *, module: ModuleType | None, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._module = module

    def _getobj(self) -> ModuleType | None:
        return self._module


class GivenTests(UnitTestCase):
    """A TestCase class with the instances that another runner made, in place of its methods."""

    def __init__(self, *, tests: list[TestCase], **arguments: Any) -> None:
        super().__init__(**arguments)
        self._tests = tests

    def _getobj(self) -> type:
        return type(self._tests[0])

    def newinstance(self) -> TestCase:
        return self._tests[0]

    def collect(self) -> Iterator[pytest.Item]:
        # This registers setUpClass. It must make no instance, and unittest ignores `__test__`.
        with (
            patch.object(TestCaseFunction, "from_parent", lambda *_, **__: None),
            patch.object(self.obj, "__test__", True, create=True),
        ):
            list(super().collect())
        for test in self._tests:
            yield GivenTest.from_parent(self, name=test._testMethodName, given=test)


class GivenTest(TestCaseFunction):
    def __init__(self, *, given: TestCase, **arguments: Any) -> None:
        self.given = given
        super().__init__(**arguments)

    def _getinstance(self) -> TestCase:
        return copy.copy(self.given)  # What a test leaves on `self` is freed with the copy.


def failure(item: pytest.Item, error: BaseException) -> pytest.TestReport:
    def fail() -> None:
        raise error

    return _report(item, "call", fail)


def _report(
    item: pytest.Item, when: Literal["call", "teardown"], work: Callable[[], None]
) -> pytest.TestReport:
    call = pytest.CallInfo.from_call(work, when, reraise=(KeyboardInterrupt, pytest.exit.Exception))
    report: pytest.TestReport = item.ihook.pytest_runtest_makereport(item=item, call=call)
    return report


def restorer(item: pytest.Function) -> Callable[[], None]:
    """Gives a function that makes the item as it is now, with a new instance of its class."""
    properties, markers = list(item.user_properties), list(item.own_markers)
    if not item._request:
        item._initrequest()

    def restore() -> None:
        item.user_properties[:], item.own_markers[:] = properties, markers
        item._report_sections.clear()
        if isinstance(item.parent, pytest.Class):
            vars(item).pop("_instance", None)
            vars(item).pop("_obj", None)
        item._initrequest()

    return restore


Node = pytest.Collector | pytest.Item


def fixture_definitions(node: Node, name: str) -> Sequence["pytest.FixtureDef[object]"]:
    """Gives the fixtures of this name that the node can see, nearest last."""
    return node.session._fixturemanager.getfixturedefs(name, node) or ()


def autouse_names(node: Node) -> Iterator[str]:
    return node.session._fixturemanager._getautousenames(node)


def xfail_reason(item: pytest.Item) -> str | None:
    """Gives the reason of the xfail mark whose condition held, if there is one."""
    applied = item.stash.get(xfailed_key, None)
    return applied.reason if applied and not item.config.option.runxfail else None


def has_empty_parameter_list(item: pytest.Item) -> bool:
    """Says whether a parameter has no values.

    pytest then makes one test, with a skip mark of its own.
    """
    values = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return any(value is NOTSET for value in values)


def has_rewritten_asserts(module: ModuleType) -> bool:
    return "@pytest_ar" in vars(module)


def compile_with_rewritten_asserts(
    module: ModuleType, source: str, file: str, config: pytest.Config
) -> CodeType:
    """Compiles a module's source with pytest's asserts, and gives it the globals for those."""
    tree = ast.parse(source)
    rewrite.rewrite_asserts(tree, source.encode(), file, config)
    vars(module).update({"@py_builtins": builtins, "@pytest_ar": rewrite})
    return compile(tree, file, "exec", dont_inherit=True)


def filter_output(config: pytest.Config, change: Callable[[str], str]) -> list[str]:
    """Passes the terminal's text and that of `--log-file` through `change`. Gives the log files."""
    if config.pluginmanager.has_plugin("terminalreporter"):
        writer: Any = config.get_terminal_writer()
        write = writer.write
        writer.write = lambda msg, **markup: write(change(msg), **markup)
    logs = [config.getoption("debug", None)]
    if plugin := config.pluginmanager.get_plugin("logging-plugin"):
        # Not a filter, which would change the records that `caplog` gives to tests.
        handler, format = plugin.log_file_handler, plugin.log_file_handler.format
        handler.format = lambda record: change(format(record))
        logs.append(handler.baseFilename)
    return list(filter(None, logs))


def filter_report(
    report: pytest.TestReport | pytest.CollectReport, change: Callable[[str], str]
) -> None:
    """Passes each text in a report through `change`."""
    fields = vars(report)
    for name in "longrepr", "sections", "user_properties", "wasxfail":
        if fields.get(name):
            fields[name] = _filtered(fields[name], change, set())
    if subtest := fields.get("context"):
        # It is frozen, and building another would quote its values once more.
        for name in "msg", "kwargs":
            if value := getattr(subtest, name, None):
                object.__setattr__(subtest, name, _filtered(value, change, set()))


def _filtered(value: Any, change: Callable[[str], str], seen: set[int]) -> Any:
    """Keeps the traceback's structure, which colours, --tb styles and IDEs all rely on."""
    if isinstance(value, str):
        return change(value)
    if type(value) in (list, tuple):
        return type(value)(_filtered(item, change, seen) for item in value)
    if type(value) is dict:
        return {key: _filtered(item, change, seen) for key, item in value.items()}
    if hasattr(value, "toterminal") and id(value) not in seen:
        seen.add(id(value))
        for name, part in vars(value).items():
            if name not in ("style", "path", "filename"):
                vars(value)[name] = _filtered(part, change, seen)
    return value


def uncount_collected(config: pytest.Config, count: int) -> None:
    """Lowers the count of collected tests, for items that are taken out but not deselected."""
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and hasattr(reporter, "_numcollected"):
        reporter._numcollected -= count


def cache_file(cache: pytest.Cache, key: str) -> Path:
    return cache._getvaluepath(key)


def options_of_others(config: pytest.Config) -> dict[str, object]:
    """Gives the values of the options that a conftest or a plugin that we do not know has added."""
    known = {
        "general",
        "collect",
        "debugconfig",
        "terminal reporting",
        "logging",
        "pytest-warnings",
    }
    known |= {"xdist", "cov", "storeproof", "django", "pytest-randomly", "timeout"}
    parser = config._parser
    groups = [group for group in (*parser._groups, parser._anonymous) if group.name not in known]
    return {one.dest: getattr(config.option, one.dest, None) for g in groups for one in g.options}

"""Runs one test several times. All of this is pytest's private API."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal

import pytest
from _pytest.runner import call_and_report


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


def tear_down_the_rest(item: pytest.Item, nextitem: pytest.Item | None) -> pytest.TestReport:
    """For a search that ends where another round was expected."""
    return _report(item, "teardown", lambda: item.session._setupstate.teardown_exact(nextitem))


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
    """Those of this name that the node can see, nearest last."""
    return node.session._fixturemanager.getfixturedefs(name, node) or ()


def autouse_names(node: Node) -> Iterator[str]:
    return node.session._fixturemanager._getautousenames(node)

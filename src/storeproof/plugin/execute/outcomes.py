"""Decides what the end of one phase of one test means."""

from collections.abc import Callable, Iterator
from unittest import SkipTest

import msgspec
import pytest

from storeproof.coverage_gate.record import encodable
from storeproof.coverage_gate.tally import PhaseResult
from storeproof.declarations.suite import promise_of
from storeproof.plugin.pytest_private import has_empty_parameter_list, xfail_reason
from storeproof.plugin.target import EXPECTED, Target, target_of
from storeproof.problems import summarize

MAX_REASON = 300


def decide(
    phase: PhaseResult,
    item: pytest.Item,
    report: pytest.TestReport,
    error: BaseException | None,
    is_harness_fault: Callable[[BaseException], bool],
) -> None:
    """Fills in the fact, and makes pytest's report say the same."""
    target = target_of(item)
    assert target is not None
    known = target.known_failures(item.stash[EXPECTED].case)
    xfail = _declared_xfail(item, report, error) if target.spec.plain else None
    phase.known_failures = [failure.case or "" for failure in known if not failure.flaky]
    if error is None:
        phase.outcome = "passed"
        if xfail is not None:
            phase.known_failures.append(item.stash[EXPECTED].case)
        elif flaky := next((failure for failure in known if failure.flaky), None):
            phase.outcome, phase.reason = "known_failure", flaky.reason
    elif isinstance(error, pytest.skip.Exception | SkipTest):
        reason = str(error)
        if target.spec.plain and report.when == "setup" and _is_declared_skip(item, reason):
            phase.outcome, phase.reason, phase.skip = "unsupported", reason, "declared"
        else:
            phase.outcome, phase.reason = "not_run", f"skipped: {reason}".rstrip(": ")
            phase.skip = "undeclared"
    elif isinstance(error, pytest.xfail.Exception):
        phase.outcome, phase.reason = "not_run", f"xfailed: {error}".rstrip(": ")
        phase.skip = "undeclared"
    else:
        own = not is_harness_fault(error) and report.when == "call"
        covering = [f for f in known if own and isinstance(error, f.raises or BaseException)]
        if covering:
            phase.outcome, phase.reason = "known_failure", covering[0].reason
            report.outcome, report.wasxfail = "skipped", phase.reason
        elif own and xfail:
            phase.outcome, phase.reason = "known_failure", xfail
        elif own and hasattr(report, "wasxfail"):
            phase.outcome, phase.reason = "not_run", f"xfailed: {report.wasxfail}".rstrip(": ")
        else:
            prefix = {"setup": "in set-up, ", "teardown": "in clean-up, "}.get(
                report.when or "", ""
            )
            phase.outcome, phase.reason = "failed", prefix + summarize(error)
            _fail(report, item, target)


def read_own_outcome(phase: PhaseResult, report: pytest.TestReport) -> bool:
    """Takes pytest's outcome for a skip, an xfail or a plugin's failure, and says if it did.

    An existing suite's skips and xfails are gaps, however it declares them.
    """
    if report.skipped and hasattr(report, "wasxfail"):
        reason = report.wasxfail.removeprefix("reason: ")
        phase.outcome, phase.reason = "known_failure", reason or "expected to fail"
    elif report.skipped and isinstance(report.longrepr, tuple):
        phase.outcome, phase.reason = "unsupported", report.longrepr[2].removeprefix("Skipped: ")
    elif report.failed and isinstance(report.longrepr, str):
        phase.outcome, phase.reason = "failed", report.longrepr.strip().partition("\n")[0]
    return phase.outcome is not None


def _fail(report: pytest.TestReport, item: pytest.Item, target: Target) -> None:
    if vars(report).pop("wasxfail", None) is not None:
        report.outcome = "failed"
    add_section = getattr(report.longrepr, "addsection", None)
    if add_section and report.when == "call" and not target.spec.plain:
        promise = promise_of(target.name, getattr(item, "function", None))
        title = f"clause {target.test.clause} on {target.entry.name}"
        add_section(title, f"{promise} {target.test.note}".strip())


def _declared_xfail(
    item: pytest.Item, report: pytest.TestReport, error: BaseException | None
) -> str | None:
    """Gives the reason of the xfail mark that applies.

    That is blank if the mark has none, and None if no mark applies.
    """
    said = xfail_reason(item) if error is None else getattr(report, "wasxfail", None)
    reasons = [mark.kwargs.get("reason") for mark in item.iter_markers("xfail")]
    return said if said is None or said in reasons else ""


def _is_declared_skip(item: pytest.Item, reason: str) -> bool:
    if not reason.strip() or has_empty_parameter_list(item):
        return False
    return any(
        reason == mark.kwargs.get("reason") or (mark.name == "skip" and reason in mark.args)
        for mark in item.iter_markers()
        if mark.name in ("skip", "skipif")
    )


def causes(error: BaseException) -> Iterator[BaseException]:
    pending, seen = [error], set()
    while pending:
        link = pending.pop()
        if id(link) not in seen:
            seen.add(id(link))
            yield link
            pending += filter(None, [link.__cause__, link.__context__])
            pending += link.exceptions if isinstance(link, BaseExceptionGroup) else ()


def attach_phase(report: pytest.TestReport, phase: PhaseResult) -> None:
    """Puts the result on the report as plain data, which xdist sends to the controller."""
    vars(report)["storeproof"] = msgspec.to_builtins(encodable(phase))


def read_phase(report: pytest.TestReport) -> PhaseResult | None:
    attached = vars(report).get("storeproof")
    return None if attached is None else msgspec.convert(attached, PhaseResult)

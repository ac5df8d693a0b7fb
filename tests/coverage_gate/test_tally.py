import pytest

from storeproof.coverage_gate.clauses import fold
from storeproof.coverage_gate.record import Agreed, Clause, Enrolment
from storeproof.coverage_gate.tally import Expected, PhaseResult, Plan, Tally
from tests.coverage_gate.records import KEY

ENDED = {"ended": True}
PASSED = [{}, {"outcome": "passed", "evidence": "statement"}, ENDED]
SILENT = [{}, {"outcome": "passed", "evidence": "none"}, ENDED]
FAILED = [{}, {"outcome": "failed", "reason": "no"}, ENDED]


def close(*cases, plans=1):
    """Each case is the fields of what is expected, and those of each phase that reported."""
    tally, expected = Tally(), []
    for number, (fields, phases) in enumerate(cases):
        expected.append(Expected(KEY, "A", "sqlite", "test_a", f"c{number}", **fields))
        for phase in phases:
            tally.add(PhaseResult(expected[-1].id, **phase))
    enrolments = [Enrolment(*KEY, ["sqlite"], {"A": Clause("code")})]
    for number in range(plans):
        tally.expect(Plan(enrolments, expected, collected=[str(number)]))
    plan, results = tally.close()
    assert [result.case for result in results] == [one.case for one in expected]
    return plan, fold(results)


@pytest.mark.parametrize(
    ("expected", "phases", "outcome", "reason"),
    [
        ({}, PASSED, "passed", ""),
        ({}, FAILED, "failed", "no"),
        ({}, [], "not_run", "deselected"),
        ({}, PASSED[:2], "not_run", "the run ended during the test"),
        ({}, FAILED[:2], "failed", "no"),
        ({}, [{}, ENDED], "not_run", "only its set-up ran"),
        ({}, [*PASSED[:2], {"outcome": "failed", "reason": "late"} | ENDED], "failed", "late"),
        ({}, FAILED + PASSED, "failed", "no"),
        ({"gap": ("unsupported", "needs x")}, [], "unsupported", "needs x"),
        ({"out_of_scope": "nightly"}, [], "out_of_scope", "nightly"),
        ({"out_of_scope": "nightly"}, FAILED, "failed", "no"),
    ],
)
def test_the_outcome_of_one_case(expected, phases, outcome, reason):
    _, result = close((expected, phases))
    assert (result.outcome, result.reason) == (outcome, reason)


@pytest.mark.parametrize(
    ("second", "fields"),
    [
        (({}, PASSED), {"outcome": "passed", "cases": 2, "counts": None}),
        (({}, FAILED), {"outcome": "failed", "reason": "no"}),
        (({}, []), {"outcome": "not_run", "counts": {"passed": 1, "not_run": 1}}),
        (({}, SILENT), {"outcome": "passed", "evidence": "statement"}),
        (({"out_of_scope": "slow"}, []), {"outcome": "passed", "cases": 1, "in_scope": True}),
    ],
)
def test_the_clause_of_a_passing_case_and_another(second, fields):
    _, result = close(({}, PASSED), second)
    assert {name: getattr(result, name) for name in fields} == fields


def test_searches_values_and_classes_add_up():
    def case(**fields):
        return {}, [{"outcome": "passed", "ended": True, **fields}]

    value = Agreed("digest", "1")
    plan, result = close(
        case(orders=3, exhaustive=True, agreed=value, classes=["app.B"]),
        case(orders=4, exhaustive=False, classes=["app.A"]),
    )
    assert (result.orders, result.exhaustive, result.agreed) == (7, False, {"c0": value})
    assert plan.enrolments[0].implementations == ["app.A", "app.B"]


@pytest.mark.parametrize(
    ("declared", "other", "is_stale"),
    [
        ("", {"outcome": "passed", "known_failures": [""]}, True),
        ("", {"outcome": "known_failure", "known_failures": [""]}, False),
        ("", None, False),
        ("c0", None, True),
        ("c0", {"outcome": "failed"}, True),
    ],
)
def test_a_known_failure_is_stale_once_every_case_that_it_covers_passes(declared, other, is_stale):
    passing = {"outcome": "passed", "known_failures": [declared], "ended": True}
    plan, _ = close(({}, [passing]), ({}, [other | ENDED] if other else []))
    assert [error.code for error in plan.errors] == ["known-failure-passed"] * is_stale


def test_workers_that_collected_differently_do_not_finish():
    plan, _ = close(({}, PASSED), plans=2)
    assert [error.code for error in plan.errors] == ["unfinished"]

import pytest
from msgspec.structs import replace

from storeproof.coverage_gate.clauses import fold
from storeproof.coverage_gate.record import Agreed, Clause, Enrolment, Rejection, Result
from storeproof.coverage_gate.tally import Expected, PhaseResult, Plan, Tally
from tests.coverage_gate.records import KEY, case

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
    def passing(**fields):
        return {}, [{"outcome": "passed", "ended": True, **fields}]

    value = Agreed("digest", "1")
    plan, result = close(
        passing(orders=3, exhaustive=True, agreed=value, classes=["app.B"]),
        passing(orders=4, exhaustive=False, classes=["app.A"]),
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


def test_a_result_has_what_was_expected_and_what_was_seen():
    rejection = Rejection("line", "app.py:1", "SELECT", "no", is_swallowed=True)
    seen = {"evidence": "none", "used_tables": False, "elsewhere": "dev", "seconds": 0.0014}
    body = {"outcome": "passed", "rejections": [rejection], "orders": 0, "exhaustive": True}
    expected = {"test": "id", "unobserved": "why", "is_collected": False}

    _, result = close((expected, [{"evidence": "statement"}, body | seen, ENDED]))

    assert result == Result(
        *(*KEY[:2], "A", "sqlite", "passed", "", KEY.module, 1),
        **expected | seen | {"seconds": 0.001},
        function="test_a",
        rejections=(rejection,),
        orders=0,
        exhaustive=True,
    )


@pytest.mark.parametrize(
    ("expected", "skip"),
    [({}, "undeclared"), ({"out_of_scope": "slow"}, ""), ({"gap": ("not_run", "no")}, "")],
)
def test_a_skip_is_that_of_the_phase_which_decided(expected, skip):
    _, result = close((expected, [{}, {"outcome": "not_run", "skip": "undeclared"}, ENDED]))
    assert (result.skip, result.in_scope) == (skip, "out_of_scope" not in expected)


def test_cases_that_need_no_database_hide_no_pass():
    cases = [
        case("a[1]", seconds=0.5, limits=("x",), orders=1),
        case("a[2]", outcome="no_database"),
    ]

    whole = fold([replace(one, in_scope=False) for one in cases])

    assert (whole.outcome, whole.label, whole.evidence) == ("passed", "a", "statement")
    assert (whole.seconds, whole.limits, whole.in_scope) == (0.5, ("x",), False)
    assert fold(cases[1:] * 2).orders is None and fold(cases[1:]).label == "a"


def test_two_functions_of_one_clause_keep_their_values_apart():
    tally = Tally()
    expected = [Expected(KEY, "A", "sqlite", function) for function in ("test_a", "test_b")]
    tally.expect(Plan(expected=expected))
    for one in expected:
        tally.add(PhaseResult(one.id, "passed", ended=True, agreed=Agreed("1", "1")))

    assert [list(result.agreed) for result in tally.close()[1]] == [["test_a"], ["test_b"]]

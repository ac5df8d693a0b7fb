import pytest

from storeproof.coverage_gate.baseline import changes, pin, regressions
from storeproof.coverage_gate.record import Clause, ProviderState
from tests.coverage_gate.records import KEY, record, result

ON_POSTGRES = result(provider="postgres")


def falls(before, now, ignored=()):
    return [problem.code for problem in regressions(changes(now, pin(before), set(ignored)))]


@pytest.mark.parametrize(
    ("before", "now", "expected"),
    [
        ([result()], [result()], []),
        ([result()], [result(), result(clause="B"), ON_POSTGRES], []),
        ([result("known_failure")], [result()], []),
        ([result("unsupported")], [result("known_failure")], []),
        ([result()], [result(key=KEY._replace(module="moved.py"))], []),
        ([result()], [result(key=KEY._replace(enrolment="TestOther"))], ["lost-cell"]),
        ([result(), ON_POSTGRES], [result()], ["lost-cell"]),
        ([ON_POSTGRES], [result("unavailable", provider="postgres")], ["lost-cell"]),
        ([result()], [result("known_failure")], ["new-gap"]),
        ([result()], [result("unsupported")], ["new-gap"]),
        ([result()], [result("out_of_scope")], ["new-gap"]),
        ([result("known_failure")], [result("unsupported")], ["new-gap"]),
        ([result(cases=3)], [result(cases=2)], ["new-gap"]),
        ([result(cases=2)], [result(cases=3)], []),
        ([result(), result(clause="B")], [result()], ["lost-cell"]),
    ],
)
def test_what_is_a_fall(before, now, expected):
    assert falls(record(*before), record(*now)) == expected


@pytest.mark.parametrize(
    ("clause", "expected"),
    [
        (Clause("other code", data=""), ["edited-clause"]),
        (Clause("code", data="other data"), ["edited-clause"]),
        (Clause("code", data=None), []),
    ],
)
def test_an_edited_clause(clause, expected):
    now = record(result())
    now.enrolments[0].clauses["A"] = clause
    assert falls(record(result()), now) == expected


def test_becoming_unobserved_is_a_fall():
    assert falls(record(result()), record(result(), enrolment={"unobserved": "why"})) == ["new-gap"]


def test_a_provider_in_error_is_no_second_problem():
    now = record(result("unavailable", provider="postgres"))
    assert falls(record(ON_POSTGRES), now, ignored=["postgres"]) == []


def test_accepting_on_a_laptop_keeps_the_cells_that_only_ci_has():
    providers = [ProviderState("sqlite", "ready"), ProviderState("postgres", "unset")]
    laptop = record(result(), result("unavailable", provider="postgres"), providers=providers)
    in_ci = pin(record(result(), ON_POSTGRES))

    assert set(pin(laptop, in_ci).enrolments[0].providers) == {"sqlite", "postgres"}
    assert set(pin(laptop).enrolments[0].providers) == {"sqlite"}


def plain(*cases):
    """Each case is the fields in which it differs from a pass."""
    names = ({"test": f"test_a.py::A[{n}]", "case": str(n)} for n in range(len(cases)))
    results = (result(**name | fields) for name, fields in zip(names, cases, strict=True))
    return record(*results, enrolment={"plain": True})


SKIPPED = {"outcome": "unsupported"}
EXCUSED = {"evidence": "none", "unobserved": "why"}


@pytest.mark.parametrize(
    ("before", "now", "is_a_fall"),
    [
        ([{}, {}, SKIPPED], [{}, {}, SKIPPED], False),
        ([{}, SKIPPED, SKIPPED], [{}, {}, SKIPPED], False),
        ([{}, {}, SKIPPED], [{}, SKIPPED, SKIPPED], True),
        ([{}, {}], [{}, {"outcome": "no_database"}], True),
        ([{}, {}], [{}, EXCUSED], True),
        ([{}], [EXCUSED], True),
        ([{}], [{"unobserved": "why"}], False),
        ([EXCUSED], [SKIPPED], True),
        ([EXCUSED], [{}], False),
    ],
)
def test_each_case_of_a_plain_test_counts(before, now, is_a_fall):
    assert falls(plain(*before), plain(*now)) == ["new-gap"] * is_a_fall


def test_a_plain_test_may_be_edited_with_no_change_to_the_baseline():
    now = plain({})
    now.enrolments[0].clauses["A"] = Clause("other code", data="other data")

    assert pin(now) == pin(plain({}))
    assert falls(plain({}), now) == []

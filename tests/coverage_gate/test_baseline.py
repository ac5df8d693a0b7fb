import pytest
from msgspec.structs import replace

from storeproof.coverage_gate.baseline import Cell, changes, pin, regressions
from storeproof.coverage_gate.record import Clause, ProviderState
from tests.coverage_gate.records import KEY, PROVIDERS, case, everywhere, record, result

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


def test_every_loss_is_listed_and_every_gain():
    gone, other = (KEY._replace(enrolment=name) for name in ("TestGone", "TestZ"))
    before = [result(key=gone), result(), result("unsupported", "B"), result(clause="C")]
    before += [result(key=other, provider=name) for name in PROVIDERS]
    now = [result(), result(clause="B"), result("unsupported", "C"), result(clause="D")]
    now += [result("unavailable", key=other, provider=name) for name in PROVIDERS]

    found = changes(record(*now), pin(record(*before)), {"postgres"})

    assert [(change.kind, change.what) for change in found] == [
        ("lost", "TestGone on sqlite: A"),
        ("lost", "TestZ on sqlite"),
        ("weaker", "TestSql on sqlite: C was passed and is unsupported"),
        ("gained", "TestSql on sqlite: B, D"),
    ]


def test_a_plain_test_that_leaves_one_provider_is_a_fall_until_it_is_accepted():
    both = everywhere("A", "B", "C")
    narrowed = record(*both[:1], *both[2:5], enrolment={"plain": True})

    assert falls(record(*both, enrolment={"plain": True}), narrowed) == ["new-gap"]
    assert pin(narrowed).enrolments[0].providers["postgres"].gaps == dict.fromkeys("AC", "absent")
    assert falls(narrowed, narrowed) == []


def test_what_is_out_of_scope_is_not_pinned():
    other = result(key=KEY._replace(enrolment="TestOther"), in_scope=False)
    [pinned] = pin(record(result(), result(clause="B", in_scope=False), other)).enrolments

    assert list(pinned.clauses) == ["A"]


def test_a_laptop_keeps_the_gaps_and_counts_of_the_clauses_that_remain():
    cases = [case("A[1]", "postgres"), case("A[2]", "postgres", "unsupported")]
    in_ci = pin(record(*cases, *(replace(one, clause="Gone") for one in cases)))
    providers = [ProviderState("postgres", "unset")]
    laptop = record(result("unavailable", provider="postgres"), providers=providers)

    kept = pin(laptop, in_ci).enrolments[0].providers["postgres"]

    assert kept == Cell({"A": "unsupported"}, {"A": 2}, {"A": 1})


@pytest.mark.parametrize("now", [EXCUSED, {"outcome": "no_database"}])
def test_a_file_that_was_unobserved_as_a_whole_has_not_fallen(now):
    before = record(result(), enrolment={"plain": True, "unobserved": "why"})

    assert falls(before, plain(now)) == []
    assert falls(before, plain(SKIPPED)) == ["new-gap"]


@pytest.mark.parametrize("outcome", ["failed", "unproven", "not_run"])
def test_a_case_that_fails_the_run_by_itself_is_no_fall_too(outcome):
    assert falls(plain({}, {}), plain({}, {"outcome": outcome})) == []

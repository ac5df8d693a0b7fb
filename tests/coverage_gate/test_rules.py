from random import Random

import pytest
from msgspec.structs import replace

from storeproof.coverage_gate.baseline import pin
from storeproof.coverage_gate.record import (
    BEST_FIRST,
    NO_SCHEMA,
    Agreed,
    Implementation,
    ProviderState,
)
from storeproof.coverage_gate.rules import always_fails, default_mode, judge
from storeproof.problems import problem
from tests.coverage_gate.records import (
    EXISTING,
    KEY,
    PROVIDERS,
    case,
    codes,
    record,
    result,
    skipped,
)

PROBLEM = problem("some-code", "Cause.", "Cure.")
READY = ProviderState("sqlite", "ready")
STORE = Implementation("app.Store", "app.Contract", "Suite")
GREEN, STRICT, ALWAYS = ("pass", "pass"), ("fail", "partial"), ("fail", "fail")
"""The verdicts of a strict run and of a local one."""


def agreeing(provider, digest):
    return result(clause="B", provider=provider, agreed={"": Agreed(digest, digest)})


@pytest.mark.parametrize(
    ("others", "fields", "verdicts", "expected"),
    [
        ([], {}, GREEN, []),
        ([result("unsupported", "B")], {}, GREEN, []),
        ([result("known_failure", "B")], {}, GREEN, []),
        ([result("no_database", "B")], {}, GREEN, []),
        ([result("out_of_scope", "B")], {}, GREEN, []),
        ([result("unavailable", provider="postgres")], {}, GREEN, []),
        ([result("failed", "B")], {}, ALWAYS, ["clause-failed"]),
        ([result("not_run", "B")], {}, STRICT, ["not-run"]),
        ([result(provider="postgres", evidence="none")], {}, STRICT, ["unproven"]),
        ([], {"errors": [PROBLEM]}, ALWAYS, ["some-code"]),
        ([], {"omissions": [PROBLEM]}, STRICT, ["some-code"]),
        ([], {"uncollected": {"test_b.py": "skipped"}}, STRICT, ["not-run"]),
        ([], {"implementations": [STORE]}, STRICT, ["not-enrolled"]),
        (
            [],
            {"require": ["postgres"], "providers": [READY, ProviderState("postgres", "unset")]},
            STRICT,
            ["provider-not-covered"],
        ),
        (
            [],
            {"providers": [READY, ProviderState("postgres", "ready", variable_set=True)]},
            STRICT,
            ["provider-not-covered"],
        ),
        ([agreeing("sqlite", "1"), agreeing("postgres", "1")], {}, GREEN, []),
        ([agreeing("sqlite", "1"), agreeing("postgres", "2")], {}, ALWAYS, ["disagreement"]),
        (
            [agreeing("sqlite", "1"), result("passed", "B", "postgres")],
            {},
            ALWAYS,
            ["disagreement"],
        ),
    ],
)
def test_the_verdict_in_each_mode(others, fields, verdicts, expected):
    strict, local, shard = (
        judge(record(result(), *others, mode=mode, **fields))
        for mode in ("strict", "local", "shard")
    )
    assert (strict.verdict, local.verdict) == verdicts
    assert shard.verdict == ("fail" if verdicts == ALWAYS else "partial")
    assert codes(strict) == codes(local) == expected


@pytest.mark.parametrize(
    "results",
    [[], *([result(outcome)] for outcome in ("no_database", "unsupported", "known_failure"))],
)
def test_a_run_in_which_nothing_passed_is_red(results):
    judged = judge(record(*results))
    assert (judged.verdict, codes(judged)) == ("fail", ["nothing-ran"])


@pytest.mark.parametrize("seed", range(20))
def test_a_worse_outcome_never_improves_the_verdict(seed):
    """Without a baseline: a gap that it accepts may rank below another that it does not."""
    random, rank = Random(seed), ["pass", "partial", "fail"].index
    for _ in range(25):
        results = [
            result(
                random.choice([*BEST_FIRST, *["passed"] * 12]),
                clause,
                provider,
                evidence=random.choice(["statement"] * 6 + ["change"]),
            )
            for clause in "AB"
            for provider in PROVIDERS
        ]
        fields = {"mode": random.choice(["strict", "local", "shard"]), "require": PROVIDERS[1:]}
        before = rank(judge(record(*results, **fields)).verdict)
        for index, one in enumerate(results):
            for outcome in BEST_FIRST[BEST_FIRST.index(one.outcome) + 1 :]:
                worse = [*results[:index], replace(one, outcome=outcome), *results[index + 1 :]]
                assert rank(judge(record(*worse, **fields)).verdict) >= before, (results, worse)


@pytest.mark.parametrize("outcome", BEST_FIRST[1:])
def test_any_outcome_below_an_accepted_pass_is_red(outcome):
    baseline = pin(record(result(), result(provider="postgres")))
    now = record(result(), result(outcome, provider="postgres"))
    assert judge(now, baseline).verdict == "fail"


SILENT = {"evidence": "none"}
ASTRAY = SILENT | {"elsewhere": "sqlite://"}
DESELECTED = case("b", outcome="not_run", evidence="exempt")


@pytest.mark.parametrize(
    ("results", "fields", "is_unreached"),
    [
        ([case("a", **SILENT)], {}, True),
        ([case("a", **ASTRAY)], {}, True),
        ([skipped("a", "set-up", "sqlite")], {}, True),
        ([case("a", **SILENT), case("b", evidence="change")], {}, False),
        ([case("a", **SILENT), case("b", outcome="failed", **SILENT)], {}, False),
        ([case("a", **SILENT), case("b", unobserved="why", **SILENT)], {}, False),
        ([case("a", **SILENT), DESELECTED], {}, False),
        ([case("a", **ASTRAY), DESELECTED], {}, True),
        ([case("a", **ASTRAY), DESELECTED], {"accepted": {"test_a.py": "why"}}, False),
        ([case("a", **SILENT)], {"uncollected": {"test_b.py": "not selected"}}, False),
        ([DESELECTED], {}, False),
    ],
)
@pytest.mark.parametrize("on_postgres", ["passed", "failed"])
def test_an_existing_suite_that_reaches_no_database(results, fields, is_unreached, on_postgres):
    others = [case("c", "postgres", on_postgres), case("d", "postgres", **SILENT)]

    judged = judge(record(*others, *results, mode="local", enrolment=EXISTING, **fields))

    found = [one for one in judged.problems if one.code == "nothing-reached"]
    assert ["of sqlite" in one.cause for one in found] == [True] * is_unreached
    assert all(always_fails(one, judged) for one in found)


@pytest.mark.parametrize(
    ("code", "verdicts"),
    [("bad-baseline", ["fail"] * 3), ("missing-baseline", ["fail", "partial", "partial"])],
)
def test_a_baseline_that_cannot_be_used(code, verdicts):
    found = problem(code, "Cause.", "Cure.")

    judged = [judge(record(result(), mode=mode), found) for mode in ("strict", "local", "shard")]

    assert [one.verdict for one in judged] == verdicts
    assert judged[0].problems == [found]


def test_a_shard_is_not_asked_for_coverage():
    baseline = pin(record(result(), result(clause="B")))

    judged = judge(record(result("not_run"), mode="shard"), baseline)

    assert (judged.problems, judged.changes) == ([], None)


def test_a_broken_provider_or_schema_is_one_problem_for_each_cause():
    failures = [problem("schema-failed", "It raised.", cure) for cure in ("One.", "Two.")]
    others = [problem("other", "Cause.", cure) for cure in ("One.", "Two.")]
    states = [ProviderState("sqlite", "error"), ProviderState("postgres", "ready")]
    results = [result("not_run"), result("not_run", provider="postgres", reason=NO_SCHEMA)]

    judged = judge(record(*results, providers=states, errors=failures + others, require=PROVIDERS))

    assert judged.problems == [failures[0], *others]
    assert codes(judge(record(*results, providers=states, errors=others))) == ["not-run", "other"]


@pytest.mark.parametrize(
    ("outcome", "built", "is_enrolled"),
    [("passed", "app.Store", True), ("unsupported", "app.Store", False), ("passed", "B", False)],
)
def test_an_implementation_needs_a_cell_that_built_it_and_passed(outcome, built, is_enrolled):
    found = record(result(outcome), result(key=KEY._replace(suite="B")), implementations=[STORE])
    found.enrolments[0].contract, found.enrolments[0].implementations = STORE.contract, [built]

    assert codes(judge(found)) == ([] if is_enrolled else ["not-enrolled"])


@pytest.mark.parametrize(
    ("other", "gave"),
    [
        (case("a[x]", "postgres", agreed={"x": Agreed("1", "1")}), None),
        (case("a[x]", "postgres", agreed={"x": Agreed("2", "2")}, **SILENT), "2"),
        (case("a[x]", "postgres"), "nothing"),
        (case("a[y]", "postgres"), None),
        (skipped("a[x]", "declared"), None),
        (result(clause="a", provider="postgres"), "nothing"),
    ],
)
@pytest.mark.parametrize("fields", [{}, SILENT])
def test_each_case_must_agree_with_itself(other, gave, fields):
    one = case("a[x]", agreed={"x": Agreed("1", "1")}, **fields)

    judged = judge(record(one, other, enrolment={"plain": True}))

    cause = f"Providers disagree on TestSql a [x]: sqlite gave 1; postgres gave {gave}."
    assert [p.cause for p in judged.problems if p.code == "disagreement"] == [cause] * bool(gave)


@pytest.mark.parametrize(
    ("enrolment", "cause"),
    [
        ({}, "1 clause failed: TestSql a on sqlite."),
        (EXISTING, "2 tests failed: TestSql a[1] on sqlite, TestSql a[2] on sqlite."),
    ],
)
def test_plain_tests_are_counted_as_pytest_counts_them(enrolment, cause):
    failed = (case(name, outcome="failed") for name in ("a[1]", "a[2]"))

    assert [one.cause for one in judge(record(*failed, enrolment=enrolment)).problems] == [cause]


@pytest.mark.parametrize(
    ("value", "mode"),
    [("true", "strict"), ("1", "strict"), *((no, "local") for no in ("", "0", " False", "no"))],
)
def test_ci_makes_the_gate_strict(value, mode):
    assert (default_mode({"CI": value}), default_mode({})) == (mode, "local")


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"errors": [PROBLEM]}, ["some-code"]),
        ({"uncollected": {"test_a.py": "Skipped"}}, ["not-run"]),
        ({"uncollected": {"test_a.py": "not selected"}}, ["not-run", "nothing-ran"]),
    ],
)
def test_an_empty_run_is_red_for_its_own_reason(fields, expected):
    assert codes(judge(record(**fields))) == expected

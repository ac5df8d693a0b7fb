from itertools import permutations
from random import Random

import pytest
from msgspec.structs import replace

from storeproof.coverage_gate.merge import Part, join, merge
from storeproof.coverage_gate.record import (
    BEST_FIRST,
    Agreed,
    Clause,
    Implementation,
    ProviderState,
    Rejection,
)
from storeproof.coverage_gate.rules import judge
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


def merged(*records):
    return judge(merge((f"job {number}", one) for number, one in enumerate(records)))


def partly(ran, waiting, outcome="passed"):
    shown = "failed" if outcome == "failed" else "not_run"
    return result(shown, waiting=list(waiting), so_far=outcome, cases=len(ran + waiting))


@pytest.mark.parametrize(
    ("results", "outcome"),
    [
        ([result(), result("not_run")], "passed"),
        ([result(), result("unavailable")], "passed"),
        ([result(), result("failed")], "failed"),
        ([result(), result("known_failure")], "known_failure"),
        ([result(), result(evidence="none")], "unproven"),
        ([result("not_run"), result("unavailable")], "not_run"),
        ([result("not_run"), result("out_of_scope")], "not_run"),
        ([partly("a", "b"), partly("b", "a")], "passed"),
        ([partly("a", "bc"), partly("b", "ac")], "not_run"),
        ([partly("a", "bc"), partly("b", "ac"), partly("c", "ab")], "passed"),
        ([partly("a", "b"), partly("b", "a"), result("not_run")], "passed"),
        ([partly("a", "b"), partly("b", "a", "failed")], "failed"),
        ([partly("a", "b"), partly("b", "a", "known_failure")], "known_failure"),
    ],
)
def test_the_outcome_of_a_clause_that_several_jobs_report(results, outcome):
    for order in permutations(results):
        assert merged(*map(record, order)).results[0].outcome == outcome


EDITED = record(result())
EDITED.enrolments[0].clauses["A"] = Clause("other code")


@pytest.mark.parametrize(
    ("other", "code"),
    [
        (problem("missing-record", "Cause.", "Cure."), "missing-record"),
        (replace(record(result()), verdict="unfinished"), "unfinished"),
        (record(result(), commit="other"), "mismatched-records"),
        (EDITED, "mismatched-records"),
        (replace(record(result()), results=[]), "bad-record"),
        (replace(record(result()), results=[result()] * 2), "bad-record"),
        (replace(record(result()), results=[result(), result(clause="B")]), "bad-record"),
        (record(result(), providers=[ProviderState("other", "ready")]), "bad-record"),
        (record(result(), result(clause="B")), "mismatched-records"),
        (record(result(agreed={"": Agreed("1", "1")})), "disagreement"),
    ],
)
def test_a_job_that_cannot_be_trusted_fails_the_whole(other, code):
    judged = merged(record(result(), commit="this"), other)
    assert (judged.verdict, codes(judged)) == ("fail", [code])


def random_result(random, clause, provider):
    evidence = random.choice(["statement"] * 4 + ["change", "none"])
    if random.random() < 0.4:
        cases = "".join(random.sample("abc", 3))
        cut, outcome = random.choice([1, 2]), random.choice(["passed"] * 6 + ["failed"])
        one = partly(cases[:cut], "".join(sorted(cases[cut:])), outcome)
        return replace(one, clause=clause, provider=provider, evidence=evidence)
    outcome = random.choice([*BEST_FIRST, *["passed", "not_run"] * 6])
    return result(outcome, clause, provider, evidence=evidence)


@pytest.mark.parametrize("seed", range(20))
def test_merging_is_independent_of_order(seed):
    random = Random(seed)
    for _ in range(10):
        jobs = [
            record(*(random_result(random, c, provider) for c in "AB" for provider in PROVIDERS))
            for _ in range(3)
        ]
        judged = [merged(*order) for order in permutations(jobs)]
        seen = {(one.verdict, *codes(one), *(r.outcome for r in one.results)) for one in judged}
        assert len(seen) == 1, [job.results for job in jobs]


REJECTED = Rejection("line", "app.py:1", "SELECT", "no", is_swallowed=True)


@pytest.mark.parametrize(
    ("stands", "gives_way"),
    [
        (case("a"), case("a", outcome="not_run")),
        (case("a", outcome="not_run"), case("a", outcome="unavailable")),
        (case("a", outcome="failed"), case("a")),
        (case("a", outcome="out_of_scope"), case("a", outcome="not_run", is_collected=False)),
        (case("a[1]"), case("a", outcome="not_run", is_collected=False)),
        (skipped("a", "set-up"), skipped("a", "declared")),
        (case("a", evidence="change"), case("a")),
        (case("a"), case("a", evidence="exempt")),
        (case("a", rejections=(REJECTED,)), case("a")),
        (case("a", used_tables=False), case("a")),
        (case("a", outcome="failed"), result(clause="a")),
        (result("failed", "a"), case("a")),
    ],
)
def test_of_two_jobs_results_for_one_test_the_less_comforting_stands(stands, gives_way):
    for order in permutations([stands, gives_way]):
        assert merge(("job", record(one)) for one in order).results == [stands]


def test_jobs_may_share_out_the_cases_of_a_test():
    def job(*ran):
        names = ["b", "a[2]", "a[1]"]
        return record(*(case(n, outcome="passed" if n in ran else "not_run") for n in names))

    assert codes(merged(job("a[1]"), job("b"))) == ["not-run"]
    judged = merged(job("a[1]"), job("b"), job("a[2]"))
    assert (judged.verdict, [one.label for one in judged.results]) == (
        "pass",
        ["a[1]", "a[2]", "b"],
    )


def test_no_job_loses_a_demand_a_problem_or_an_excuse():
    def job(name, status, **fields):
        state = ProviderState("mysql", status, name, "", name == "b", [name], False, [name])
        return record(
            case(name, name),
            enrolment=EXISTING | {"implementations": [name]},
            providers=[ProviderState(name, "ready"), state],
            **{key: {name: "why"} for key in ("exempt", "out_of_scope", "allow", "accepted")},
            **{key: [problem(name, "Cause.", "Cure.")] for key in ("errors", "omissions")},
            implementations=[Implementation(name, "", "")],
            require=[name],
            collected=[f"{name}.py"],
            uncollected={"a.py": "no", f"never_{name}.py": "no"},
            commit="same",
        )

    whole = merge([("one", job("a", "error")), ("two", job("b", "blocked"))])

    assert (whole.mode, whole.commit, whole.collected) == ("strict", "same", ["a.py", "b.py"])
    assert list(whole.uncollected) == ["never_a.py", "never_b.py"]
    both, [enrolment] = ["a", "b"], whole.enrolments
    for names in whole.require, whole.exempt, whole.out_of_scope, whole.allow, whole.accepted:
        assert list(names) == both
    assert [p.code for p in whole.errors] == [p.code for p in whole.omissions] == both
    assert [one.name for one in whole.implementations] == enrolment.implementations == both
    assert enrolment.providers == sorted(enrolment.clauses) == both
    assert whole.providers[1] == ProviderState(
        "mysql", "error", "a, b", "", True, both, False, both
    )


def part(provider, *results, **fields):
    """Each process expects its own tests on the other provider too."""
    [other] = set(PROVIDERS) - {provider}
    expected = [replace(r, provider=other, outcome="not_run", is_collected=False) for r in results]
    return Part([provider], record(*results, *expected, mode="local", enrolment=EXISTING, **fields))


@pytest.mark.parametrize(
    ("fields", "outcome", "reason"),
    [
        ({}, "unsupported", "it is not defined on this provider"),
        ({"uncollected": {KEY.module: "Skipped: no"}}, "unsupported", "no"),
        ({"uncollected": {KEY.module: "not selected"}}, "not_run", "not selected"),
        ({"errors": [problem("a", "B.", "C.")]}, "not_run", "it is not defined on this provider"),
    ],
)
def test_a_test_that_one_providers_process_never_collected(fields, outcome, reason):
    first = part("sqlite", case("a"), case("b"), collected=[KEY.module])

    whole = join([first, part("postgres", case("b", "postgres"), **fields)])

    absent, *others = whole.results
    assert (absent.provider, absent.outcome, absent.reason) == ("postgres", outcome, reason)
    assert (bool(absent.skip), whole.mode) == (outcome == "unsupported", "local")
    assert [one.outcome for one in others] == ["passed"] * 3


def test_a_file_that_skips_itself_everywhere_is_a_gap():
    fields = {"uncollected": {"tests/test_b.py": "Skipped: no"}}

    whole = judge(join([part(name, case("a", name), **fields) for name in PROVIDERS]))

    gaps = [(r.module, r.provider, r.reason) for r in whole.results if r.outcome == "unsupported"]
    assert (whole.verdict, gaps) == ("pass", [("tests/test_b.py", n, "no") for n in PROVIDERS])


def test_a_process_that_did_not_finish_covers_nothing():
    error = problem("unfinished", "Cause.", "Cure.")
    second = replace(part("postgres", case("a", "postgres")).record, verdict="unfinished")
    second.errors = [error]

    whole = join([part("sqlite", case("a")), Part(["postgres"], second)])

    assert (whole.errors, whole.results[0].outcome) == ([error], "not_run")


def test_parts_of_a_clause_of_format_1_keep_their_evidence_and_values():
    value = Agreed("1", "1")
    one = replace(partly("a", "b"), evidence="none", silent=("a",), agreed={"a": value})
    other = replace(partly("b", "a"), agreed={"b": value})

    for order in permutations([one, other]):
        assert merge(("job", record(part)) for part in order).results == [
            result(cases=2, silent=("a",), agreed={"a": value, "b": value})
        ]


@pytest.mark.parametrize(
    ("data", "existing", "expected"),
    [
        (None, False, []),
        ("other", False, ["mismatched-records"]),
        ("other", True, ["mismatched-records"]),
    ],
)
def test_jobs_whose_clause_has_other_data(data, existing, expected):
    other = record(result(), enrolment={"existing": existing})
    other.enrolments[0].clauses["A"] = Clause("code", data=data)

    assert codes(merged(record(result()), other)) == expected


@pytest.mark.parametrize(
    ("why", "errors"), [("not selected", []), ("Skipped: no", [problem("a", "B.", "C.")])]
)
def test_a_file_that_was_left_out_or_lost_to_an_error_is_no_gap(why, errors):
    fields = {"uncollected": {"test_b.py": why}, "errors": errors}

    whole = join([part(name, case("a", name), **fields) for name in PROVIDERS])

    assert (whole.uncollected, whole.errors, len(whole.results)) == ({"test_b.py": why}, errors, 2)

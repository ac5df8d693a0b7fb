from itertools import permutations
from random import Random

import pytest
from msgspec.structs import replace

from storeproof.coverage_gate.merge import merge
from storeproof.coverage_gate.record import BEST_FIRST, Agreed, Clause
from storeproof.coverage_gate.rules import judge
from storeproof.problems import problem
from tests.coverage_gate.records import PROVIDERS, codes, record, result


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

"""Skips, swallowed errors and accepted tests, as tables of known answers and as a property."""

from random import Random

import pytest
from msgspec.structs import replace

from storeproof.coverage_gate.accepting import how_to_accept, lines_to_paste
from storeproof.coverage_gate.record import BEST_FIRST, ProviderState, Rejection
from storeproof.coverage_gate.rules import judge
from storeproof.findings.accepted import read_accepted
from storeproof.problems import StoreproofError
from tests.coverage_gate.records import (
    EXISTING,
    KEY,
    PROVIDERS,
    case,
    codes,
    everywhere,
    record,
    result,
    skipped,
)

REJECTED = Rejection(
    "line", "app.py:3", "SELECT a", "no such column", is_swallowed=True, path_id="path"
)


def judged(*results, **fields):
    return judge(record(*results, enrolment=EXISTING, **fields))


@pytest.mark.parametrize(
    ("skip", "on_sqlite", "outcome"),
    [
        ("declared", case("a"), "unsupported"),
        ("set-up", case("a"), "not_run"),
        ("set-up", case("a", outcome="failed"), "not_run"),
        ("set-up", case("a", outcome="known_failure"), "not_run"),
        ("set-up", case("a", evidence="none"), "not_run"),
        ("database set-up", case("a"), "not_run"),
        ("set-up", skipped("a", "set-up", "sqlite"), "unsupported"),
        ("set-up", case("a", outcome="unavailable"), "unsupported"),
        ("set-up", case("a", outcome="not_run"), "unsupported"),
    ],
)
def test_one_skip_among_many_passes(skip, on_sqlite, outcome):
    weighed = judged(skipped("a", skip), on_sqlite, *everywhere("b", "c")).results[0]

    assert weighed.outcome == outcome
    if outcome == "not_run":
        assert weighed.reason == "its set-up skipped it, though it ran on sqlite: no"


def test_a_skip_that_is_out_of_scope_needs_no_acceptance():
    skips = [skipped(name, "set-up", in_scope=False) for name in "ab"]

    assert judged(*skips, case("a"), case("b"), *everywhere("c")).verdict == "pass"


@pytest.mark.parametrize(
    ("skip", "on_sqlite", "is_declared"),
    [
        ("declared", {}, False),
        ("declared", {"evidence": "change"}, False),
        ("declared", {"used_tables": False}, True),
        ("declared", {"evidence": "none"}, True),
        ("declared", {"outcome": "unavailable"}, True),
        ("set-up", {"outcome": "unavailable"}, False),
        ("set-up", {"outcome": "unsupported", "skip": "set-up"}, True),
        ("database set-up", {"outcome": "unsupported", "skip": "declared"}, False),
    ],
)
def test_skips_that_take_most_of_a_provider(skip, on_sqlite, is_declared):
    results = [one for n in "ab" for one in (skipped(n, skip), case(n, **on_sqlite))]

    most, half = (judged(*results, *everywhere(*others)).results[0] for others in ("c", "cd"))

    assert half.outcome == "unsupported"
    assert most.outcome == ("unsupported" if is_declared else "not_run")
    assert is_declared or most.reason == "2 of 3 database tests were skipped on postgres: no"


def test_an_accepted_skip_does_not_count_against_the_others():
    results = [skipped("a", "declared"), skipped("b", "declared"), case("a"), case("b")]

    run = judged(*results, *everywhere("c"), accepted={"test_a.py::b": "why"})

    assert run.verdict == "pass"


def test_cases_whose_ids_name_their_backend_are_still_compared():
    here = [case("a[psycopg-1]", "postgres"), case("a[psycopg-2]", "postgres", evidence="none")]
    there = [case("a[sqlite3-1]", evidence="none"), case("a[sqlite3-2]")]

    outcomes = [one.outcome for one in judged(*here, *there).results]

    assert outcomes == ["passed", "unproven", "unproven", "passed"]
    assert judged(here[1], case("a[x]", "postgres"), *there).results[0].outcome == "no_database"


def test_an_undeclared_skip_of_a_clause_can_be_accepted():
    skip = case("a", outcome="not_run", skip="undeclared", reason="no")

    assert judge(record(skip, case("b"))).results[0].reason == "no"
    assert judge(record(skip, case("b"), accepted={"test_a.py::a": "why"})).verdict == "pass"


def test_a_result_of_format_1_can_be_accepted():
    old = result("unproven", "Case.test_b", evidence="none")

    assert judged(old, case("c"), accepted={"test_a.py::Case::test_b": "why"}).verdict == "pass"


@pytest.mark.parametrize(
    ("rejection", "on_sqlite", "lines", "is_found"),
    [
        (REJECTED, {}, ["line"], True),
        (replace(REJECTED, is_swallowed=False), {}, ["line"], False),
        (REJECTED, {}, ["other line"], False),
        (REJECTED, {"outcome": "known_failure"}, ["line"], False),
        (REJECTED, {"rejections": (replace(REJECTED, is_swallowed=False),)}, ["line"], False),
    ],
)
def test_a_rejected_statement(rejection, on_sqlite, lines, is_found):
    states = [ProviderState(name, "ready", working_lines=lines) for name in PROVIDERS]
    results = [case("a", "postgres", rejections=(rejection,)), case("a", **on_sqlite)]

    run = judged(*results, providers=states)

    assert codes(run) == ["swallowed-error"] * is_found
    assert run.results[0].swallowed == (replace(REJECTED, worked_on="sqlite") if is_found else None)
    assert run.results[0].outcome == ("unproven" if is_found else "passed")


@pytest.mark.parametrize(
    ("fields", "is_found"),
    [
        ({"path_id": "other"}, False),
        ({"statement": "SELECT b"}, False),
        ({"path_id": "other", "statement": "SELECT b"}, True),
        ({"line_id": "other"}, True),
    ],
)
def test_a_rejection_in_another_test_on_the_provider_where_the_line_worked(fields, is_found):
    states = [ProviderState(name, "ready", working_lines=["line"]) for name in PROVIDERS]
    other = case("b", rejections=(replace(REJECTED, **fields),))

    run = judged(case("a", "postgres", rejections=(REJECTED,)), case("a"), other, providers=states)

    assert codes(run) == ["swallowed-error"] * is_found


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"used_tables": False}, ["provider-not-covered"]),
        ({"evidence": "none", "used_tables": False, "unobserved": "why"}, []),
        (
            {"evidence": "none", "unobserved": "why", "elsewhere": "x", "used_tables": False},
            ["provider-not-covered"],
        ),
    ],
)
def test_a_required_provider_needs_a_test_that_uses_a_table(fields, expected):
    assert codes(judged(case("a", **fields), require=["sqlite"])) == expected


DEEP = KEY._replace(module="tests/api/test_a.py")
DOUBTED = case("Case::test_b[x/y::z]", evidence="none", elsewhere="sqlite://", key=DEEP)


@pytest.mark.parametrize(
    ("key", "matches"),
    [
        ("tests/api/test_a.py::Case::test_b[x/y::z]", True),
        ("tests/api/test_a.py::Case::test_b", True),
        ("tests/api/test_a.py::Case", True),
        (" .\\tests\\api\\test_a.py:: ", True),
        ("tests/api/", True),
        ("tests/api/test_a.py::Case::test_b[x", False),
        ("tests/api/test_a.py::Case::test", False),
        ("tests/ap", False),
        ("", False),
    ],
)
def test_which_keys_accept_a_test(tmp_path, key, matches):
    (file := tmp_path / "accepted.toml").write_text(f"'{key}' = 'why'\r\n", encoding="utf-8-sig")

    run = judged(DOUBTED, case("c"), accepted=read_accepted(file).tests)

    assert run.results[0].outcome == ("unsupported" if matches else "unproven")
    assert run.results[0].reason.startswith("accepted: why (") == matches
    assert ["match no test" in note for note in run.notes] == [True] * (not matches)


@pytest.mark.parametrize("outcome", ["failed", "not_run"])
def test_neither_a_failure_nor_a_deselected_test_can_be_accepted(outcome):
    run = judged(case("a", outcome=outcome), case("b"), accepted={"test_a.py": "why"})

    assert (run.verdict, run.results[0].outcome) == ("fail", outcome)


@pytest.mark.parametrize(
    ("others", "fields", "notes"),
    [
        ([], {}, 2),
        ([], {"mode": "local"}, 1),
        ([], {"mode": "shard"}, 0),
        ([], {"uncollected": {"gone.py": "not selected"}}, 0),
        ([], {"collected": ["test_a.py", "gone.py"]}, 1),
        ([case("b", outcome="not_run")], {}, 0),
    ],
)
def test_only_a_whole_run_names_idle_entries(others, fields, notes):
    accepted = {"test_a.py::a": "why", "gone.py::test_b": "why"}

    assert len(judged(case("a"), *others, accepted=accepted, **fields).notes) == notes


def test_taking_an_entry_away_brings_the_doubt_back():
    accepted = judged(DOUBTED, case("c"), accepted={"tests": "why"})

    assert judge(replace(accepted, accepted={})).results == judged(DOUBTED, case("c")).results


@pytest.mark.parametrize(
    ("names", "keys"),
    [
        (['a["é"]', "b"], ['test_a.py::a["é"]', "test_a.py::b"]),
        ([f"a[{n}]" for n in range(8)], [f"test_a.py::a[{n}]" for n in range(8)]),
        ([f"a[{n}]" for n in range(9)], ["test_a.py::a"]),
        ([f"a{n}" for n in range(9)], ["test_a.py"]),
    ],
)
def test_the_lines_to_paste_are_few_and_valid(tmp_path, names, keys):
    lines = lines_to_paste(how_to_accept(everywhere(*names)))
    (file := tmp_path / "accepted.toml").write_text("\n".join(lines), encoding="utf-8")

    assert list(read_accepted(file).tests) == keys


@pytest.mark.parametrize("text", ['a.py::b = "why"', '"a.py" = ""', 'test_a.py = "why"', "a = 1"])
def test_a_bad_accepted_file_is_refused_with_the_right_form(tmp_path, text):
    (file := tmp_path / "accepted.toml").write_text(text)

    with pytest.raises(StoreproofError, match="needs the quotes"):
        read_accepted(file)


def random_result(random, name, provider):
    if random.random() < 0.15:
        return skipped(name, random.choice(["declared", "set-up", "database set-up"]), provider)
    evidence = random.choice(["statement"] * 8 + ["change", "none", "none"])
    return case(
        name,
        provider,
        random.choice(["passed"] * 20 + ["known_failure"]),
        evidence=evidence,
        used_tables=evidence != "none" and random.random() < 0.9,
        elsewhere="sqlite://" * (evidence == "none" and random.random() < 0.3),
        unobserved="why" * (random.random() < 0.05),
    )


def stopped(one, how, is_clause):
    """The result once its test is skipped, deselected or xfailed."""
    if how == "xfailed":
        return replace(one, outcome="known_failure") if one.outcome == "passed" else one
    blank = replace(one, evidence="exempt", elsewhere="", used_tables=True, skip="")
    if how == "deselected":
        return replace(blank, outcome="not_run")
    if is_clause:
        return replace(blank, outcome="not_run", skip="undeclared")
    return replace(blank, outcome="unsupported", skip=how)


@pytest.mark.parametrize("seed", range(20))
def test_stopping_one_test_improves_no_other_test_and_not_the_verdict(seed):
    """The stopped test was not itself in doubt: skipping the faulty test does remove its fault."""
    random, rank, tried = Random(seed), ["pass", "partial", "fail"].index, 0
    names = ["a[1]", "a[2]", "a[3]", "b", "c"]
    for _ in range(15):
        enrolment = random.choice([{}, {"plain": True}, EXISTING])
        results = [random_result(random, name, on) for name in names for on in PROVIDERS]
        if not enrolment:
            results = [stopped(r, r.skip, True) if r.skip else r for r in results]
        fields = {"enrolment": enrolment, "require": PROVIDERS[random.randrange(3) :]}
        before = judge(record(*results, **fields))
        for test in {one.test for one in results}:
            own = {one.outcome for one in before.results if one.test == test}
            if not own <= {"passed", "no_database"}:
                continue
            for how in "declared", "set-up", "deselected", "xfailed":
                changed = [stopped(r, how, not enrolment) if r.test == test else r for r in results]
                after, tried = judge(record(*changed, **fields)), tried + 1
                assert rank(after.verdict) >= rank(before.verdict), (how, test, results)
                for old, new in zip(before.results, after.results, strict=True):
                    is_no_better = BEST_FIRST.index(new.outcome) >= BEST_FIRST.index(old.outcome)
                    assert old.test == test or is_no_better, (how, test, old, new)
    assert tried > 20

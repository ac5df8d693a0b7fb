"""Failures by cause, in the terminal, in Markdown and in GitHub's annotations."""

import json
import re

import pytest
from markdown_it import MarkdownIt

from storeproof.commands.running.options import is_verbose, needs_terminal
from storeproof.coverage_gate.record import ProviderState, Record, Timeline, TimelineEvent
from storeproof.coverage_gate.rules import judge
from storeproof.findings.file import findings_file
from storeproof.findings.text import render_findings
from storeproof.findings.width import fitted
from storeproof.report import files
from storeproof.report.github import annotations, annotations_of_findings
from storeproof.report.markdown import render_markdown
from storeproof.report.model import Report
from storeproof.report.text import render_text
from storeproof.report.timelines import account_of
from tests.coverage_gate.records import EXISTING, case, record
from tests.report import shop
from tests.report.shop import READ, WRITE, step


def text_of(judged, width=None, verbose=False):
    return render_text(Report(judged), width, verbose=verbose)


def test_forty_tests_that_break_on_one_statement_are_one_entry_with_each_backends_reason():
    lines = text_of(shop.failed_run())

    assert lines[:9] == [
        "40 tests failed on sqlite and postgres at shop.py:10 in add",
        "  > insert(name)",
        "  sqlite: no such column: a",
        "    statement: INSERT INTO stock VALUES (?)",
        "    in tests/test_stock.py::test_adds[0] and 39 more",
        "  postgres: test_adds[0] is too long",
        '    statement: INSERT INTO "stock" (a)',
        "    in tests/test_stock.py::test_adds[0] and 39 more",
        "  To replay it: pytest it",
    ]
    assert "2 tests failed on postgres at views.py:7" in lines
    assert "  The application caught this error. Then the test failed: assert 500 == 200" in lines
    assert "search limited: it stopped at limit=9 orders (test_two_buyers)" in lines
    assert [line for line in lines if "clause-failed" in line or "\n" in line] == []


def test_a_rejection_that_a_passing_test_has_too_is_not_taken_for_the_cause():
    run = shop.failed_run()
    [caught] = {one for result in run.results for one in result.rejections}
    run.results.append(case("test_probes", "postgres", key=shop.REPORTS, rejections=(caught,)))

    assert "  postgres: assert 500 == 200" in text_of(run)


@pytest.mark.parametrize("width", [40, 60, 100])
def test_it_fits_its_width_and_breaks_no_command_or_path(monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    report = text_of(shop.failed_run(mode="strict"), width)

    lines = [*fitted(report), *render_findings([shop.RACE], False, "")]

    too_long = [line.strip() for line in lines if len(line) > width and len(line.split()) > 1]
    assert set(too_long) <= {f"To replay it: {one}" for one in (shop.REPLAY, shop.RACE.replay)}
    assert f"  To replay it: {shop.REPLAY}" in lines
    assert set(" ".join(report).split()) <= set(" ".join(lines).split())


def test_one_passing_test_on_a_laptop_prints_no_problem():
    providers = [ProviderState(name, "ready") for name in ("sqlite", "postgres")]
    remarks = [f"The migrations did not run on {name} (kept)." for name in ("postgres", "sqlite")]
    run = shop.selection(providers=providers, remarks=remarks)

    assert text_of(run) == [
        "sqlite: 1 passed | postgres: 1 passed",
        "note: The migrations did not run on sqlite, postgres (kept).",
    ]
    assert any(line.startswith("not-run:") for line in text_of(run, verbose=True))
    assert any(line.startswith("not-run:") for line in text_of(shop.selection(mode="strict")))


@pytest.mark.parametrize(
    ("mode", "is_named", "is_shown"),
    [("local", False, False), ("local", True, True), ("strict", False, True)],
)
def test_a_provider_that_was_never_asked_for_is_named_only_in_ci(mode, is_named, is_shown):
    providers = [ProviderState("sqlite", "ready"), ProviderState("oracle", "unset")]
    providers[1].is_named = is_named
    results = case("test_a"), case("test_a", "oracle", "unavailable")

    lines = text_of(judge(record(*results, mode=mode, providers=providers)))

    assert any("oracle" in line for line in lines) == is_shown


@pytest.mark.parametrize(
    ("enrolment", "advice"),
    [({}, "the `db`"), ({"plain": True}, "`provider_db`"), (EXISTING, "[tool.storeproof.app]")],
)
def test_advice_fits_the_way_that_the_test_joined(enrolment, advice):
    results = case("test_a"), case("test_a", "postgres", evidence="none")

    problem = judge(record(*results, enrolment=enrolment)).problems[-1]

    assert advice in problem.cure


@pytest.mark.parametrize(
    ("actors", "events", "sentence"),
    [
        (
            "AB",
            shop.LOST_UPDATE,
            "B's UPDATE on stock at shop.py:26 ran between A's SELECT on stock at shop.py:25 and "
            "A's UPDATE on stock at shop.py:26, and the test then failed.",
        ),
        (
            "AB",
            [step(0, WRITE, 2), step(1, READ, 1), TimelineEvent(1, "raises KeyError: 1")],
            "A's UPDATE on stock at shop.py:2 ran before B's SELECT on stock at shop.py:1, "
            "and B raised KeyError.",
        ),
        (
            "A",
            [step(0, "COMMIT", 2), TimelineEvent(0, "CRASH before the answer arrives")],
            'The call was killed after "COMMIT" at shop.py:2, and the test then failed.',
        ),
        ("AB", [], "After these steps, the test then failed."),
    ],
)
def test_a_timeline_has_one_sentence(actors, events, sentence):
    assert account_of(Timeline("", list(actors), events)).sentence == sentence


def test_markdown_has_each_cause_and_keeps_users_text_as_text():
    run = shop.failed_run()
    run.results[0].failure.code = "`` ` <img src=x> `"

    matrix = render_markdown(Report(run))

    assert matrix.count("shop.py:10") == 1
    assert "  - sqlite: no such column: a\n    - `INSERT INTO stock VALUES (?)`" in matrix
    assert "| passed | FAILED | postgres: assert 500 == 200 |" in matrix
    assert "clause-failed" not in matrix
    assert not re.search("<img|<script", MarkdownIt().enable("table").render(matrix))


def test_annotations_name_the_line_from_the_checkouts_top_and_escape_text(tmp_path):
    (root := tmp_path / "api, v2").mkdir()
    (root / "shop.py").touch()
    github = {"GITHUB_ACTIONS": "true", "GITHUB_WORKSPACE": str(tmp_path)}
    (root / "races.json").write_text(json.dumps(findings_file([shop.RACE], True)))
    report = files.write_report(root, shop.failed_run())

    lines = annotations(report, root, github)
    [race] = annotations_of_findings(report.findings[0], root, github)

    assert lines[0].startswith("::error file=api%2C v2/shop.py,line=10,title=40 tests failed on")
    assert lines[1].startswith("::error title=2 tests failed on postgres::")
    assert "100%25 ::error::@you" in "".join(lines) and "\n" not in "".join(lines)
    assert race.startswith("::warning file=api%2C v2/shop.py,line=26,title=storeproof races%3A")
    assert annotations(report, root, {}) == []


def test_findings_reach_the_matrix_with_or_without_a_record_unless_accepted(tmp_path):
    (tmp_path / "races.json").write_text(json.dumps(findings_file([shop.RACE], True)))
    accepted = findings_file([shop.RACE], True, lambda finding: "known")
    (tmp_path / "migrations.json").write_text(json.dumps(accepted))
    (tmp_path / "mutants.json").write_text("{")

    files.publish_findings(tmp_path, "races", str(tmp_path / "summary"))
    alone = (tmp_path / "matrix.md").read_text()
    assert alone.startswith("# Storeproof: findings") and not (tmp_path / "record.json").exists()
    files.write_report(tmp_path, shop.selection())

    for text in alone, *((tmp_path / name).read_text() for name in ("matrix.md", "summary")):
        assert text.count("`shop.py:26 in take`: lost update of `n`\n  - `save(n - 1)`") == 1
        assert "Test: `tests/test_stock.py::test_takes`" in text


def test_a_new_run_removes_our_logs_and_no_others(tmp_path):
    files.write_log(tmp_path, "gone", "old")
    (tmp_path / "pytest-mine.log").write_text("the user's")

    files.write_report(tmp_path, Record(verdict="unfinished"))

    assert [log.name for log in tmp_path.glob("*.log")] == ["pytest-mine.log"]


@pytest.mark.parametrize(
    ("arguments", "verbose", "terminal"),
    [
        ("-xvs", True, True),
        ("-vvv -kslow", True, False),
        ("-kvs -rs tests/v", False, False),
        ("--capture no", False, True),
        ("--verbosity=2 --pdb", True, True),
    ],
)
def test_options_are_read_as_pytest_reads_them(arguments, verbose, terminal):
    assert (is_verbose(arguments.split()), needs_terminal(arguments.split())) == (verbose, terminal)

import re
from html import unescape

import pytest
from markdown_it import MarkdownIt

from storeproof.coverage_gate.record import Clause, Enrolment, ProviderState, Record, Result
from storeproof.coverage_gate.rules import judge
from storeproof.report import markdown
from storeproof.report.model import Report


def render_markdown(record):
    return markdown.render_markdown(Report(record))


def record_of(outcomes, reason="why"):
    """One enrolment on one provider for each outcome."""
    names = [f"Test{number}" for number in range(len(outcomes))]
    return Record(
        verdict="unfinished",
        mode="strict",
        providers=[ProviderState("memory", "ready", "Python")],
        enrolments=[Enrolment("S", name, "m", ["memory"], {"C": Clause("f")}) for name in names],
        results=[
            Result("S", name, "C", "memory", outcome, reason, "m")
            for name, outcome in zip(names, outcomes, strict=True)
        ],
    )


@pytest.mark.parametrize(
    "reason",
    [
        "a | b \\| c \\",
        "one\n\n# two\r\n| three |",
        "<script>alert(1)</script> <!-- &amp; ",
        "[link](http://example.com) ![image](x) `code` **bold** _it_ ~~gone~~ a__b__",
    ],
)
def test_a_reason_stays_text(reason):
    matrix = render_markdown(judge(record_of(["not_run"], reason)))
    html = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(matrix)

    cells = [unescape(cell) for cell in re.findall(r"<td>([^<]*)</td>", html)]
    assert cells[-1] == " ".join(reason.split())
    assert not re.search(r"<(a|img|script|code|em|s|!--)\b", html)


def test_only_a_cell_that_wholly_passed_gets_a_tick():
    outcomes = ["passed", "failed", "known_failure", "unsupported", "not_run", "unproven"]
    matrix = render_markdown(judge(record_of(outcomes)))

    assert [line for line in matrix.splitlines() if "✓" in line] == ["| S | Test0 | ✓ 1 passed |"]
    assert matrix.startswith("# Storeproof: FAIL")


def test_a_huge_matrix_fits_a_comment_and_keeps_its_failures():
    matrix = render_markdown(judge(record_of(["known_failure"] * 4999 + ["failed"], "é" * 5000)))

    assert len(matrix.encode()) < 65_536
    assert "| S | Test4999 | 1 FAILED |" in matrix
    assert "| memory | only failed |" in matrix
    assert "more; record.json has them all" in matrix


@pytest.mark.parametrize(
    "reason", ["ask @octocat or @org/team", "see #12, org/repo#3 and GH-4", "a@example.com @_x"]
)
def test_a_reason_mentions_nobody_and_refers_to_nothing(reason):
    matrix = render_markdown(judge(record_of(["not_run"], reason)))
    text = unescape(MarkdownIt("commonmark").enable("table").render(matrix))

    assert not re.search(r"@\w|#\d|GH-\d", text)
    assert reason in text.replace("\u200b", "")


def test_an_address_in_a_reason_is_no_link():
    matrix = render_markdown(judge(record_of(["not_run"], "https://example.com www.example.com")))

    assert r"| https\://example.com www\.example.com |" in matrix

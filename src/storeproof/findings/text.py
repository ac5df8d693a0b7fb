"""Renders findings for a terminal, grouped by the function that they are in."""

from collections.abc import Iterable, Iterator

from storeproof.findings.model import Finding
from storeproof.findings.width import fitted

MAX_PLACES = 10
MAX_AT_ONE_PLACE = 3


def render_findings(findings: Iterable[Finding], shows_all: bool, verb: str) -> Iterator[str]:
    """Yields the lines, in the order given. The last counts the rest, as in "3 more {verb}"."""
    return fitted(_lines(findings, shows_all, verb))


def _lines(findings: Iterable[Finding], shows_all: bool, verb: str) -> Iterator[str]:
    places: dict[tuple[str, str], list[Finding]] = {}
    hidden = 0
    for finding in findings:
        hidden += 1
        if shows_all or not finding.advice:
            places.setdefault((finding.file, finding.function), []).append(finding)
    for at_place in list(places.values())[: None if shows_all else MAX_PLACES]:
        line = None
        for finding in at_place[: None if shows_all else MAX_AT_ONE_PLACE]:
            if finding.line != line:
                yield f"{finding.file}:{finding.line} {finding.function}".rstrip()
                if finding.source:
                    yield f"  > {finding.source}"
            yield f"  {finding.id}  {finding.summary}"
            for text in f"{finding.detail} {finding.cure}".strip().splitlines():
                yield f"            {text.strip()}"
            if finding.replay:
                yield f"            To replay it: {finding.replay}"
            hidden, line = hidden - 1, finding.line
        yield ""
    if hidden:
        yield f"{hidden} more {verb}. --all shows them."

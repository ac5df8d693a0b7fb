"""The shape of a command's file of findings, such as `migrations.json`."""

from collections.abc import Callable, Iterable

import msgspec

from storeproof.findings.model import Finding

FIELDS = (
    *("id", "kind", "advice", "provider", "file", "line"),
    *("function", "test", "summary", "replay"),
    *("source", "detail", "cure", "group"),
)
"""Users' scripts and the matrix read these."""


class FindingsFile(msgspec.Struct):
    finished: bool
    findings: list[Finding]


def findings_file(
    findings: Iterable[Finding] = (),
    finished: bool = False,
    reason_for: Callable[[Finding], str] = lambda finding: "",
) -> dict[str, object]:
    """Gives the file's content. Pass every finding, also those that are advice or accepted."""
    entries = [
        {name: getattr(finding, name) for name in FIELDS} | {"accepted": reason_for(finding)}
        for finding in findings
    ]
    return {"format": 1, "finished": finished, "findings": entries}

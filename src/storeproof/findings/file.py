"""The shape of a command's file of findings, such as `migrations.json`."""

from collections.abc import Iterable

from storeproof.findings.model import Finding

FIELDS = (
    *("id", "kind", "advice", "provider", "file", "line"),
    *("function", "test", "summary", "replay"),
)
"""Users' scripts read these. The other fields of a `Finding` only serve the terminal."""


def findings_file(findings: Iterable[Finding] = (), finished: bool = False) -> dict[str, object]:
    """Gives the file's content. Pass every finding, also those that are advice or accepted."""
    entries = [{name: getattr(finding, name) for name in FIELDS} for finding in findings]
    return {"format": 1, "finished": finished, "findings": entries}

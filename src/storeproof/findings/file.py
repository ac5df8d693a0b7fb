"""The shape of a command's file of findings, such as `migrations.json`."""

from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from storeproof.findings.model import Finding

FIELDS = (
    *("id", "kind", "advice", "provider", "file", "line"),
    *("function", "test", "summary", "replay"),
)
"""Users' scripts read these."""
_FOR_THE_MATRIX = "source", "detail", "cure", "group"


class _File(msgspec.Struct):
    finished: bool
    findings: list[dict[str, Any]]
    details: dict[str, dict[str, str]] = {}
    """By a finding's id, what else the matrix shows of it."""


def findings_file(
    findings: Iterable[Finding] = (),
    finished: bool = False,
    reason_for: Callable[[Finding], str] = lambda finding: "",
) -> dict[str, object]:
    """Gives the file's content. Pass every finding, also those that are advice or accepted."""
    entries, details = [], {}
    for finding in findings:
        entries.append({name: getattr(finding, name) for name in FIELDS})
        details[finding.id] = {name: getattr(finding, name) for name in _FOR_THE_MATRIX}
        details[finding.id]["accepted"] = reason_for(finding)
    content = {"format": 1, "finished": finished, "findings": entries}
    return content | ({"details": details} if details else {})


def decode_findings(content: bytes) -> tuple[list[Finding], bool]:
    """Gives a file's findings, and whether its command finished."""
    file = msgspec.json.decode(content, type=_File)
    whole = [entry | file.details.get(str(entry.get("id")), {}) for entry in file.findings]
    return msgspec.convert(whole, list[Finding]), file.finished

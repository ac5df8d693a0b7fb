"""Reads `storeproof-accepted.toml`, the one place to accept a finding or a test with a reason."""

import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from storeproof.findings.model import Finding
from storeproof.problems import StoreproofError, abbreviate

SHARED_FILE = "Keep those that are another command's."
"""Follows a list of unmatched ids, since an id does not say which command it is for."""
_FINDING = re.compile(r"[0-9a-fA-F]{8}")


class Accepted(NamedTuple):
    """The reasons that the file gives."""

    findings: dict[str, str]
    """By a finding's id."""
    tests: dict[str, str]
    """By a test's id, or the start of one."""

    def reason_for(self, finding: Finding) -> str:
        """Gives the reason that accepts it, or a blank."""
        return self.findings.get(finding.id) or self.findings.get(finding.group, "")

    def unmatched(self, findings: Iterable[Finding]) -> set[str]:
        """Gives the accepted ids that none of these findings has."""
        return set(self.findings) - {id for one in findings for id in (one.id, one.group)}


def read_accepted(file: Path, must_exist: bool = False) -> Accepted:
    if not must_exist and not file.exists():
        return Accepted({}, {})
    try:
        reasons = tomllib.loads(file.read_text("utf-8-sig"))
        if bad := [name for name, why in reasons.items() if not (type(why) is str and why.strip())]:
            raise ValueError(f"there is no reason in quotes for {abbreviate(bad)}")
    except (OSError, ValueError, RecursionError) as error:
        cure = (
            'Save it as UTF-8, with a line for each entry: 1a2b3c4d = "the reason", or '
            '"tests/test_a.py::test_b" = "the reason". A test\'s id needs the quotes.'
        )
        raise StoreproofError("bad-config", f"{file} cannot be read: {error}.", cure) from None
    accepted = Accepted({}, {})
    for key, why in reasons.items():
        if _FINDING.fullmatch(key.strip()):
            accepted.findings[key.strip().lower()] = why
        else:
            path, mark, rest = key.strip().partition("::")
            path = path.replace("\\", "/").removeprefix("./").rstrip("/")
            accepted.tests[(path + mark + rest).removesuffix("::")] = why
    return accepted

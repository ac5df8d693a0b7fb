"""Says why a skip is no declared gap.

A mark, or a skip in the test's own body, is someone's decision. A fixture that skips on one
provider has more often failed to set it up. And however tests are skipped, a provider that misses
most of them is not covered.
"""

from collections import Counter
from collections.abc import Callable

from storeproof.coverage_gate.peers import Peers
from storeproof.coverage_gate.record import Result


class Skips:
    def __init__(
        self, results: list[Result], peers: Peers, is_accepted: Callable[[Result], bool]
    ) -> None:
        self._peers = peers
        self._ran = Counter(result.provider for result in results if _used_tables(result))
        self._skipped = Counter(
            result.provider
            for result in results
            if self._misses_the_database(result) and not is_accepted(result)
        )

    def doubt(self, result: Result) -> str | None:
        """Says why a skip is in doubt, or gives None for a declared gap."""
        if result.skip in ("set-up", "database set-up") and result.in_scope:
            for peer in self._peers.of(result):
                if _has_run(peer):
                    return f"its set-up skipped it, though it ran on {peer.provider}"
        skipped, ran = self._skipped[result.provider], self._ran[result.provider]
        if skipped > ran and self._misses_the_database(result):
            return f"{skipped} of {skipped + ran} database tests were skipped on {result.provider}"
        return None

    def _misses_the_database(self, result: Result) -> bool:
        """Whether it is a skipped test that would have used the database, as far as can be told."""
        if result.skip in ("", "undeclared") or not result.in_scope:
            return False
        met = [peer for peer in self._peers.of(result) if peer.skip or _has_run(peer)]
        if any(map(_has_run, met)):
            return any(map(_used_tables, met))
        # With no other provider to compare, any fixture that skips may be the database's.
        return result.skip == "database set-up" or (result.skip == "set-up" and not met)


def _has_run(result: Result) -> bool:
    return not result.skip and result.outcome in (
        "passed",
        "no_database",
        "known_failure",
        "failed",
    )


def _used_tables(result: Result) -> bool:
    return _has_run(result) and result.evidence in ("statement", "change") and result.used_tables

"""Says why nothing supports a pass."""

from collections import defaultdict

from storeproof.coverage_gate.peers import Peers
from storeproof.coverage_gate.record import Key, Result


class Evidence:
    def __init__(self, results: list[Result], peers: Peers) -> None:
        self._peers = peers
        self._in_cell: dict[tuple[Key, str], set[str]] = defaultdict(set)
        self._incomplete_cells: set[tuple[Key, str]] = set()
        for result in results:
            self._in_cell[result.key, result.provider].add(result.evidence)
            if result.outcome in ("not_run", "out_of_scope"):
                self._incomplete_cells.add((result.key, result.provider))

    def doubt(self, result: Result, is_plain: bool) -> str | None:
        """Says why a pass with no evidence of its own is in doubt, or None if it needs none."""
        cell = result.key, result.provider
        if not is_plain and "statement" not in self._in_cell[cell]:
            if "change" not in self._in_cell[cell]:
                return "no test of this cell reached its database"
            # A store that works unseen shows only changes, and clauses that only read make none.
            if not result.elsewhere and cell not in self._incomplete_cells:
                return None
        for peer in self._peers.of(result):
            if peer.outcome in ("passed", "known_failure", "failed") and _used_more(peer, result):
                if peer.evidence == "statement":
                    return f"it sent statements on {peer.provider}, but none here"
                if peer.evidence == "change" and is_plain:
                    return f"it changed the database on {peer.provider}, but not here"
        return "it did not reach its own database" if result.elsewhere else None


def _used_more(peer: Result, result: Result) -> bool:
    """Says whether the peer used its database in a case where this result did not.

    That is always so unless one of them is of record format 1, and lists its `silent` cases.
    """
    if result.test:
        return result.names.isdisjoint(peer.silent)
    if result.evidence == "none":
        return True
    silent = set(result.silent)
    return bool(silent & peer.names if peer.test else silent - set(peer.silent))

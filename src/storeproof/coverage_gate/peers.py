"""Finds the same test on the other providers."""

from collections import defaultdict

from storeproof.coverage_gate.record import Key, Result


class Peers:
    def __init__(self, results: list[Result]) -> None:
        self._clauses: dict[tuple[Key, str], list[Result]] = defaultdict(list)
        self._cases: dict[int, list[Result]] = {}
        """By a result's id, for the clauses that have been asked about."""
        for result in results:
            self._clauses[result.key, result.clause].append(result)

    def of(self, result: Result) -> list[Result]:
        """Gives the same test's results on the other providers.

        A result of record format 1 stands for all of a clause's cases, and so is each one's.
        """
        if id(result) not in self._cases:
            self._match(self._clauses[result.key, result.clause])
        return [peer for peer in self._cases[id(result)] if peer.provider != result.provider]

    def _match(self, clause: list[Result]) -> None:
        """Cases whose ids differ between providers, as `[sqlite3]` does, are matched by place."""
        whole = [result for result in clause if not result.test]
        having: dict[tuple[str, str], set[str]] = defaultdict(set)
        for result in clause:
            if result.is_collected or result.skip:
                having[result.function, result.case].add(result.provider)
        places: dict[tuple[str, str], int] = defaultdict(int)
        cases: dict[tuple[str, str | int], list[Result]] = defaultdict(lambda: list(whole))
        for result in clause:
            if not result.test:
                self._cases[id(result)] = clause
                continue
            label: str | int = result.case
            if len(having[result.function, result.case]) == 1:
                places[result.function, result.provider] += 1
                label = places[result.function, result.provider]
            self._cases[id(result)] = cases[result.function, label]
            self._cases[id(result)].append(result)

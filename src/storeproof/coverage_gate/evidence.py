"""Turns a pass that nothing supports into `unproven`, or for a plain test `no_database`."""

from collections import defaultdict

from msgspec.structs import replace

from storeproof.coverage_gate.record import Enrolment, Key, Result

NO_DATABASE = "it used no database on any provider"


def weigh_evidence(results: list[Result], enrolments: list[Enrolment]) -> list[Result]:
    evidence = _Evidence(results, enrolments)
    return [evidence.weigh(result) for result in results]


class _Evidence:
    def __init__(self, results: list[Result], enrolments: list[Enrolment]) -> None:
        self._unobserved = {enrolment.key for enrolment in enrolments if enrolment.unobserved}
        self._plain = {enrolment.key for enrolment in enrolments if enrolment.plain}
        self._evidence_in_cell: dict[tuple[Key, str], set[str]] = defaultdict(set)
        self._incomplete_cells: set[tuple[Key, str]] = set()
        self._witnesses: dict[tuple[Key, str], list[Result]] = defaultdict(list)
        """By clause, its passes that used the database."""
        for result in results:
            key = result.key
            self._evidence_in_cell[key, result.provider].add(result.evidence)
            if result.outcome == "not_run":
                self._incomplete_cells.add((key, result.provider))
            elif result.outcome == "passed" and result.evidence in ("statement", "change"):
                self._witnesses[key, result.clause].append(result)

    def weigh(self, result: Result) -> Result:
        """`no_database` is weighed again, since another job may have seen the test use one."""
        lacks_evidence = result.evidence == "none" or result.silent
        is_pass = result.outcome in ("passed", "no_database")
        if not is_pass or not lacks_evidence or result.key in self._unobserved:
            return result
        if doubt := self._doubt(result):
            went = f"; statements went to {result.elsewhere}" if result.elsewhere else ""
            return replace(result, outcome="unproven", reason=doubt + went)
        if result.key in self._plain and result.evidence == "none":
            return replace(result, outcome="no_database", reason=NO_DATABASE)
        return result

    def _doubt(self, result: Result) -> str | None:
        cell, is_plain = (result.key, result.provider), result.key in self._plain
        evidence = self._evidence_in_cell[cell]
        if not is_plain and "statement" not in evidence:
            # A store that works in a subprocess shows only changes, and reading clauses make none.
            if "change" in evidence and not result.elsewhere:
                return None
            if "change" not in evidence and cell not in self._incomplete_cells:
                return "no test of this cell reached its database"
        for witness in self._witnesses.get((result.key, result.clause), ()):
            is_quieter = result.evidence == "none" or set(result.silent) - set(witness.silent)
            if is_quieter and witness.evidence == "statement":
                return f"it sent statements on {witness.provider}, but none here"
            if is_quieter and is_plain:
                return f"it changed the database on {witness.provider}, but not here"
        return "it did not reach its own database" if result.elsewhere else None

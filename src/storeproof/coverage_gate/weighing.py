"""Sets each result beside the same test on the other providers, and gives it its final outcome.

Weighing starts from what the test itself reported, so a record can be weighed again once another
job's results or a new accepted file are there.
"""

from msgspec.structs import replace

from storeproof.coverage_gate.accepting import key_in
from storeproof.coverage_gate.evidence import Evidence
from storeproof.coverage_gate.peers import Peers
from storeproof.coverage_gate.record import Outcome, Record, Rejection, Result
from storeproof.coverage_gate.skips import Skips

NO_DATABASE = "it used no database on any provider"


def as_reported(result: Result) -> Result:
    if result.reported is None:
        return result
    outcome, reason = result.reported
    return replace(
        result, outcome=outcome, reason=reason, reported=None, swallowed=None, accepted=""
    )


def weigh(record: Record) -> list[Result]:
    weighing = _Weighing(record)
    return [weighing.weigh(result) for result in weighing.results]


class _Weighing:
    def __init__(self, record: Record) -> None:
        self.results = [as_reported(result) for result in record.results]
        self._accepted = record.accepted
        self._unobserved = {one.key for one in record.enrolments if one.unobserved}
        self._plain = {one.key for one in record.enrolments if one.plain}
        self._peers = Peers(self.results)
        self._evidence = Evidence(self.results, self._peers)
        self._skips = Skips(self.results, self._peers, lambda one: bool(self._reason_for(one)))
        self._working = {state.name: set(state.working_lines) for state in record.providers}
        self._rejected = {
            (result.provider, rejection.line_id, sign)
            for result in self.results
            for rejection in result.rejections
            for sign in _signs(result, rejection)
        }

    def weigh(self, result: Result) -> Result:
        if result.skip:
            return self._weigh_skip(result)
        if result.outcome == "unproven":  # Only record format 1 reports this itself.
            return self._doubted(result, "unproven", result.reason)
        # Format 1 may also have `no_database`, which another job's evidence can still overturn.
        if result.outcome not in ("passed", "no_database"):
            return result
        if swallowed := self._swallowed(result):
            why = (
                f"it passed, though {result.provider} rejected the statement at {swallowed.source}"
            )
            return replace(self._doubted(result, "unproven", why), swallowed=swallowed)
        lacks_evidence = result.evidence == "none" or result.silent
        if not lacks_evidence or result.unobserved or result.key in self._unobserved:
            return result
        if doubt := self._evidence.doubt(result, result.key in self._plain):
            went = f"; statements went to {result.elsewhere}" if result.elsewhere else ""
            return self._doubted(result, "unproven", doubt + went)
        if result.key in self._plain and result.evidence == "none":
            return _with_outcome(result, "no_database", NO_DATABASE)
        return result

    def _weigh_skip(self, result: Result) -> Result:
        if result.outcome == "not_run" or self._reason_for(result):
            return self._doubted(result, result.outcome, result.reason)
        if doubt := self._skips.doubt(result):
            return self._doubted(result, "not_run", f"{doubt}: {result.reason}".rstrip(": "))
        return result

    def _swallowed(self, result: Result) -> Rejection | None:
        """Finds a statement rejected here, from a line that only worked on another provider."""
        for rejection in result.rejections:
            for peer in self._peers.of(result) if rejection.is_swallowed else ():
                if peer.outcome == "passed" and self._worked(rejection, peer):
                    return replace(rejection, worked_on=peer.provider)
        return None

    def _worked(self, rejection: Rejection, peer: Result) -> bool:
        """Says whether the rejected line worked for the peer.

        A line may be a helper's, so another statement's rejection there does not count.
        """
        alike = ((peer.provider, rejection.line_id, sign) for sign in _signs(peer, rejection))
        has_worked = rejection.line_id in self._working[peer.provider]
        return has_worked and self._rejected.isdisjoint(alike)

    def _doubted(self, result: Result, outcome: Outcome, reason: str) -> Result:
        if why := self._reason_for(result):
            return replace(
                _with_outcome(result, "unsupported", f"accepted: {why} ({reason})"), accepted=why
            )
        return _with_outcome(result, outcome, reason)

    def _reason_for(self, result: Result) -> str:
        key = key_in(self._accepted, result)
        return "" if key is None else self._accepted[key]


def _signs(result: Result, rejection: Rejection) -> tuple[str, ...]:
    """Gives what identifies a rejection.

    Two rejections at one line are alike if they share any of these.
    """
    return result.test, rejection.path_id, rejection.statement


def _with_outcome(result: Result, outcome: Outcome, reason: str) -> Result:
    return replace(result, outcome=outcome, reason=reason, reported=(result.outcome, result.reason))

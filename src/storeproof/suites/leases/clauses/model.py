"""Random histories, against a model that shares no code with any store."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial

from storeproof import clause
from storeproof.suites.kit.clauses.histories import Walks, outcome
from storeproof.suites.kit.clock import MINUTE, TICK, Clock
from storeproof.suites.kit.errors import Conflict
from storeproof.suites.leases.contract import Lease, LeaseStore

KEYS = ["a", "A"]


@dataclass(frozen=True)
class Step:
    wait: timedelta
    call: str
    key: str
    owner: str
    ttl: timedelta
    progress: int | None
    age: int
    """Which handle to use: 0 is the key's newest."""


WALKS = Walks(
    Step,
    {
        "wait": [timedelta(0), timedelta(0), TICK, MINUTE - TICK, MINUTE],
        "call": ["acquire", "renew", "release"],
        "key": KEYS,
        "owner": ["first", "second"],
        "ttl": [MINUTE, 2 * MINUTE],
        "progress": [None, 0, 1],
        "age": [0, 0, 1, 2],
    },
    histories=32,
)


class Model:
    @clause("LEASE-10")
    def test_histories_over_several_holders_match_the_model(
        self, fresh_store: Callable[..., LeaseStore], clock: Clock
    ) -> None:
        WALKS.play(lambda steps: play(steps, fresh_store(clock=clock), clock))


def play(steps: Iterator[Step], store: LeaseStore, clock: Clock) -> None:
    live: dict[str, Lease] = {}
    handles: dict[str, list[Lease]] = {key: [] for key in KEYS}
    for step in steps:
        clock.advance(step.wait)
        key, now, issued = step.key, clock(), handles[step.key]
        live = {name: lease for name, lease in live.items() if now < lease.expires_at}
        handle = issued[step.age % len(issued)] if issued else None
        matches = handle is not None and key in live and live[key].token == handle.token
        expected: object = Conflict

        if step.call == "acquire" or handle is None:
            got = outcome(
                partial(store.acquire, key, step.owner, step.ttl, step.progress), Conflict
            )
            if key not in live:
                assert got is not Conflict
                assert got.token not in [old.token for old in issued]
                lease = Lease(key, step.owner, got.token, now, now + step.ttl, step.progress)
                expected = live[key] = lease
                issued.insert(0, lease)
        elif step.call == "renew":
            got = outcome(partial(store.renew, handle, step.ttl, step.progress), Conflict)
            if matches:
                renewed = replace(live[key], expires_at=now + step.ttl, progress=step.progress)
                expected = live[key] = renewed
        else:
            got = outcome(partial(store.release, handle), Conflict)
            if matches or key not in live:
                expected = None
                live.pop(key, None)

        assert got == expected
        assert [store.current(name) for name in KEYS] == [live.get(name) for name in KEYS]

"""Forces the races and crashes that ordinary tests miss. Nothing here knows of suites."""

from storeproof.hazards.actor.attempt import Actor, Attempt
from storeproof.hazards.crash import Crash, Crashed
from storeproof.hazards.faulty import Faulted, Faulty, InjectedFault
from storeproof.hazards.interleave.fixture import Interleave
from storeproof.hazards.interleave.scheduler import Interleaved
from storeproof.hazards.race import Race

__all__ = [
    "Actor",
    "Attempt",
    "Crash",
    "Crashed",
    "Faulted",
    "Faulty",
    "InjectedFault",
    "Interleave",
    "Interleaved",
    "Race",
]

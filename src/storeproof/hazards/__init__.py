"""Forces the races and crashes that ordinary tests miss. Nothing here knows of suites.

An *actor* is a function that stands for one caller (`actor/`). Each statement, commit or rollback
that it sends is a *step*, at which it can be paused or killed (`stepping/`). `race` only releases
actors together. `interleave/` chooses who takes each step, and `crash` and `faulty` choose a point
at which to fail. Those three are *searches* (`search.py`): the plugin runs the whole test again, on
a clean database, for each order or point. A failure is shown as a `timeline`.
"""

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

"""The chat memory's suite."""

from storeproof.suites.chat.clauses.calls import Calls
from storeproof.suites.chat.clauses.races import Races, Steps
from storeproof.suites.chat.contract import ChatMemory
from storeproof.suites.kit.clauses.base import ClockedSuite
from storeproof.suites.kit.clauses.long_histories import LongHistories
from storeproof.suites.kit.clauses.races import Contests


class ChatSuite(Calls, Races, Steps, Contests, LongHistories, ClockedSuite[ChatMemory]):
    """Enrol with `create(self, db, clock)`."""

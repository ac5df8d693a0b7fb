"""Rules at a distance: a store may look only at recent records, or at a first page."""

from typing import ClassVar

import pytest

from storeproof import StoreproofError

SHORTEST = 110


class LongHistories:
    long_history: ClassVar[int] = 1050
    """How many records a clause puts between a fact and its test. The default passes 1,024."""

    @pytest.fixture
    def far(self) -> int:
        if not isinstance(self.long_history, int) or self.long_history < SHORTEST:
            cause = f"long_history is {self.long_history!r}, which a page of 100 could hold."
            raise StoreproofError("bad-declaration", cause, f"Give at least {SHORTEST}.")
        return self.long_history

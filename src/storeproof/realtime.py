"""The clock of every deadline, and `sleep`, as they were before a test could replace them."""

import time

# freezegun replaces module attributes, but not the items of a tuple. time-machine patches the C
# functions themselves, and leaves `perf_counter` alone.
_REAL = time.perf_counter, time.sleep


def perf_counter() -> float:
    return _REAL[0]()


def sleep(seconds: float) -> None:
    _REAL[1](seconds)

"""The clock of every deadline, and `sleep`, as they were before a test could replace them."""

import time

# freezegun replaces module attributes, but not the items of a tuple. time-machine patches the C
# functions themselves, and leaves `perf_counter` alone.
_REAL = time.perf_counter, time.sleep
_EPOCH = time.time() - time.perf_counter()


def perf_counter() -> float:
    return _REAL[0]()


def timestamp() -> float:
    return _EPOCH + perf_counter()


def sleep(seconds: float) -> None:
    _REAL[1](seconds)

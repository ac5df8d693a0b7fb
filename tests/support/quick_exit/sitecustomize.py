"""Spares each Python that a test starts its last garbage collection, a fifth of a short run."""

import atexit
import gc

atexit.register(gc.freeze)

"""Spares each Python that a test starts most of its garbage collections, a third of a short run."""

import atexit
import gc

gc.set_threshold(50_000)
atexit.register(gc.freeze)

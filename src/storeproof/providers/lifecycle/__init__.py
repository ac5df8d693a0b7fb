"""Starts providers, and keeps their namespaces from the start of a run to its end.

`startup.py` starts or reaches each server once, and `handoff.py` passes what it found to the run's
other processes. In each process a `NamespaceCache` (`namespace_cache.py`) keeps one namespace for
each schema. It builds that with `schema.py`, or from a copy that `copy_store.py` has kept.
`verify.py` runs the checks of `promises.py` on a real server.
"""

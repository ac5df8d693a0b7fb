"""`storeproof mutate`: breaks the SQL that tests send, to see which breaks no test notices.

It works in two passes. The first runs each test once, unbroken. For each statement, `edits.py`
lists the ways to break it, and `probes.py` runs each beside the original and takes it back, to see
whether the result would differ. The second pass reruns a test with one mutant, only where it did
differ. `interceptor.py` does both in the child pytest, within the limits of `safety.py`, and
`undo.py` removes what a mutant wrote. The command gathers the children's `events.py` in
`ledger.py`, which says what is still due and gives each mutant its status.
"""

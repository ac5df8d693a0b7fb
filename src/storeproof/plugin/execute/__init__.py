"""Runs each test on a clean database, and records what it did.

`execution.py` takes a namespace for the test (`case.py`), and resets it after the last fixture.
Meanwhile `guarding.py` keeps the guard on, and `evidence.py` watches the body. For each phase,
`outcomes.py` puts a `PhaseResult` on pytest's report, which carries it to the controller. A test
with a search is run many times and reported once, by `iterations.py`.
"""

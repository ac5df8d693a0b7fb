"""What a user declares: suites, clauses and enrolments, and how they are read.

A *suite* (`suite.py`) is a class of tests for one interface, and each of its tests is a *clause*.
An *enrolment* is a subclass that says how to create a store, and on which providers. `enrolment.py`
reads one into an `EnrolmentSpec`, and refuses wiring that could hide a clause. The fingerprints let
a baseline notice an edited clause. At run time, `handles.py` opens and closes the test's stores,
behind `async_bridge.py` if they are async.
"""

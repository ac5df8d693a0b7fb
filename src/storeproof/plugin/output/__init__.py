"""Turns the tests' results into a record, and reports it.

`controller.py` starts the servers, and gives each test's `PhaseResult` to the tally. At the end
`gate.py` judges the record, writes the matrix, and reports the verdict to pytest as one more test,
so that it reaches the exit code and JUnit files. `redaction.py` takes passwords out of all that
pytest writes.
"""

"""The record of a run, and the pure functions that judge it.

A result is one pytest test on one provider. `tally.py` makes the results from what tests reported,
and `merge.py` joins those of several processes or jobs. `weighing.py` then sets each result beside
the same test on the other providers, which may show that a pass is unproven or a skip undeclared.
`rules.py` turns the weighed results into problems and a verdict. A clause's outcome is not stored:
`clauses.py` derives it, for the matrix and the baseline.
"""

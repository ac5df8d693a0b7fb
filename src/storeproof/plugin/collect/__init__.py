"""Works out everything that is expected of a run, before any test can be filtered out.

`collection.py` gives each test a parameter for each of its providers, and remembers every item that
pytest makes. From those and from the enrolments it makes the `Plan`, against which the results are
later counted. `markers.py` reads plain tests' settings, `uncollected.py` reads the files that
pytest never imported, and `validation.py` finds wiring that would hide a test.
"""

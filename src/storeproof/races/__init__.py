"""`storeproof races`: runs the calls that a suite already makes against themselves.

A *call* is a request through a test client (`requests.py`), or a function of the application that a
test calls (`direct.py`). Each test first runs as it is, while `recording.py` gives each statement
to its call. The first call to send a new set of statements is chosen, and its test runs once more.

When that run reaches the call, `database.py` commits what the test has written so far, and
remembers it. `search.py` then forks two callers there, again and again (`process.py`): first in
turn, then with A stopped before a write while B runs whole, and last with A killed after
each commit. `verdicts.py` sets each outcome beside that of the callers in turn, and `text.py` words
what differs.

Take a sign-up that looks for a name, and then inserts it. In turn, the callers get 201 and 409, and
there is one row. With A stopped after its SELECT, both get 201 and there are two: *accepted twice*.
"""

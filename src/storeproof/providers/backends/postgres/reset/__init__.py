"""PostgreSQL's reset.

Every row version, in a table or in the catalog, carries the transaction that wrote it. So one query
(`state.py`) shows which tables and sequences a test has changed since the build. `undo.py` plans
the statements that take that back, with the rows of `seeds.py`, and `restorer.py` sends them as one
batch and looks again. `counters.py` spares it from reading large tables, and `sessions.py` ends
what the test left open. `compatible.py` is the plain reset for other products that speak this
protocol.
"""

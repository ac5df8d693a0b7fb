"""What a provider must do, and what a test is given.

A `Provider` (`base.py`) creates, wipes and drops namespaces by name. A `Namespace` (`namespace.py`)
is one of those as a process uses it from test to test. A test sees only a `Database`
(`database.py`), which gives the namespace's addresses and engines.
"""

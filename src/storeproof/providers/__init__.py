"""Backends, and the private namespaces that tests get on them. Nothing here knows of pytest.

A *provider* is one backend under one name, and a *namespace* is a database or folder on it that
belongs to one process. `registry.py` reads which providers a run has. `api/` says what a provider
must do, `backends/` does it for each product, and `sql/` holds what the SQL products share.
`lifecycle/` starts providers and hands out namespaces, and `servers/` runs throwaway servers.
`locks.py` is what a search may ask of a backend.
"""

"""The built-in providers, one package for each product. None imports another.

A server's package has the same parts: `connection_string.py` reads the variable, `provider.py`
connects and identifies the server, `namespaces.py` creates and drops databases, and `reset`
restores one after a test. The resets are different algorithms, each suited to what its product can
tell cheaply.
"""

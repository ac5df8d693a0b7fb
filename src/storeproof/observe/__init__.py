"""Sees what the code under test sends to a database.

Each module of `drivers/` patches one driver's methods (`patching.py`). A call on one becomes an
`Operation` on a `TrackedConnection` (`operations.py`), and `dispatch.py` passes it through the
interceptors and then to the driver. An interceptor may refuse, pause or rewrite it: `guard/` and
`evidence.py` are two. `sql/` reads the statement's text, and `callers.py` says which test, actor
and source line are behind it.
"""

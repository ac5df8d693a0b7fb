"""What the SQL backends share.

`login.py` reaches a server, and `server.py` creates, locks and removes namespaces on it, where
`strategy.py` says. `admin.py` holds Storeproof's own connections, and `engine/` the engines that
tests get. `namespace.py` runs the reset, and has a worked example of it. What a product's reset
must do is in `reset.py`.
"""

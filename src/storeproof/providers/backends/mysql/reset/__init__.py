"""The reset of MySQL and MariaDB.

`state.py` reads each table's definition and a hash of its rows. `restorer.py` compares those with
the built state, rewrites what differs, and looks again. `compatible.py` is the plain reset for
other products that speak this protocol.
"""

"""The SQLAlchemy engines that tests get.

Each test must get an engine that is as good as new, but connecting is slow. `reuse.py` therefore
keeps an engine unless the test altered it. `pool_slots.py` follows the connections of every pool
that leads to the namespace, so that the reset can end or keep them. After a rebuild, `url_alias.py`
spells the address anew, so that an application's cache of engines misses.
"""

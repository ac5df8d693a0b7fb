"""The search over the orders in which actors take their steps.

`fixture.py` is what a test calls. In each iteration, `order_search.py` asks `orders.py` for an
order that has not been tried, and `scheduler.py` runs it by letting one actor move at a time. An
actor that waits for a lock cannot be chosen, which `blocking.py` finds out from the server.
`footprints.py` says which steps commute, so that equal orders are skipped. `orders.py` has a worked
example.
"""

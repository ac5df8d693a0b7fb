"""The plugins with which a command makes its own use of a project's tests.

The command names one in the `Task` that it gives to a child pytest. The child loads it beside the
usual mode, and it posts what it finds as events, which the command reads. `base.py` has what they
share.
"""

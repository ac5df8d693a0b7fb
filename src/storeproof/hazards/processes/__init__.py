"""Actors that each run in a process of their own, as a deployment's workers do.

The scheduler knows only threads. So `outside.py` forks a process for an actor, and gives the
scheduler a function that stands for it on a thread. In the process, `inside.py` runs the real
actor, and asks before each of its steps. The thread takes a step of the same kind, and lets the
process go on when it has the turn. `messages.py` has what the two say to each other, and
`inherited.py` parts the process from the connections and threads of its parent.
"""

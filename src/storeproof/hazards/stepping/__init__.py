"""Turns what an actor sends into steps.

`interceptor.py` finds the actor behind each operation, describes the operation as a `Step`
(`model.py`), and lets the actor's search pause or fail it. `division.py` first divides a call
inside which a server would let others run, such as a batch. `unseen.py` compares the database's
content between steps, and so notices a write that was not intercepted.
"""

"""Reads and writes a run's files, and renders its record.

`files.py` reads records and baselines, and refuses one that it does not wholly understand.
`judging.py` gives the gate the project's baseline and accepted tests. `model.py` arranges a judged
record as a reviewer reads it, and `tables.py` turns that into cells. The text, Markdown and HTML
renderers only lay those out and escape them, so that all three say the same.
"""

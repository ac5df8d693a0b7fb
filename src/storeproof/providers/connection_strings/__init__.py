"""What the backends share to read connection strings.

`urls.py` reads URLs, and `keywords.py` splits lists of `key=value`. With `options.py`, a backend
translates each option for its driver, and refuses a value that it cannot read.
"""

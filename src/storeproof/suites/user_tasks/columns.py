"""The kit's column types, at this contract's sizes."""

from storeproof.suites.kit.columns import Name
from storeproof.suites.user_tasks.checks import BYTES_PER_CHAR, MAX_CHARS, MAX_USER_CHARS

KEY = Name(64)
"""A hash, or what `key_of` gives."""
NAME = Name(MAX_CHARS * BYTES_PER_CHAR)
USER = Name(MAX_USER_CHARS * BYTES_PER_CHAR)
WORD = Name(16)

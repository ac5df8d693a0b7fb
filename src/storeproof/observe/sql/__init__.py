"""Reads SQL.

`tokens.py` is the only code that looks at a statement's characters. It knows how each dialect
writes comments, strings and quoted names, so that none of those is ever taken for a command.
From its tokens, `classify.py` says what a statement does, `reach.py` finds what it names beyond
its own database, and `storeproof.mutation` edits it. Each takes time linear in the text.
"""

"""Alembic and Django.

`alembic.py` makes a project's migrations into a `schema`, and points its `env.py` at the test's
database. The Django modules patch Django as it is imported, so they cost nothing without it:
`django_settings.py` replaces `DATABASES`, `django_databases.py` lends a database to each alias and
resets it in place of the flush, and `django.py` treats each actor as a request.
"""

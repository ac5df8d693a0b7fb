"""Django: its checks of a database, and what the settings ask of one that Storeproof lends."""

import sys
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from storeproof.integrations.django_settings import Databases, family_of_engine, is_in_memory
from storeproof.observe.dispatch import own_work
from storeproof.problems import Problem, problem

_LEFT_TO_DJANGO = {"MIRROR", "DEPENDENCIES", "MIGRATE", "SERIALIZE"}


def failed_checks(provider: str, messages: str) -> Problem:
    return problem(
        "system-check",
        f"Django's system checks fail on {provider}.",
        "Correct what they name, or list its id in SILENCED_SYSTEM_CHECKS.\n" + messages.strip(),
    )


def database_errors(aliases: list[str]) -> str:
    """Gives the errors that Django's checks find only when they are given these databases.

    They would stop `manage.py migrate`. The other checks say nothing about a provider.
    """
    checks = import_module("django.core.checks")

    def errors(databases: list[str]) -> list[str]:
        found = checks.run_checks(tags=["database", "models"], databases=databases)
        return [str(one) for one in found if one.is_serious() and not one.is_silenced()]

    with_databases = errors(aliases)
    anyway = errors([]) if with_databases else []
    return "\n".join(error for error in with_databases if error not in anyway)


def differences(provider: str, family: str, databases: Databases) -> Iterator[str]:
    """Says what the project's `DATABASES` ask for, and do not get on this provider."""
    engines = {settings["ENGINE"] for settings in databases.values()}
    replaced = sorted(engine for engine in engines if family_of_engine(engine) != family)
    if replaced:
        yield (
            f"On {provider}, the settings chose the ENGINE {', '.join(replaced)}, so Storeproof "
            f"replaced it and its options. If they have a branch for {provider}, it did not run: "
            f"select it with `env` or `django` in [tool.storeproof.app.provider.{provider}]."
        )
    for alias, settings in databases.items():
        if settings["ENGINE"] in replaced:
            continue
        applied = {"mysql": {"CHARSET", "COLLATION"}, "postgresql": {"CHARSET"}}.get(family, set())
        unused = {key for key, value in settings["TEST"].items() if value}
        unused -= _LEFT_TO_DJANGO | applied
        if family == "sqlite":
            unused -= {"CHARSET", "COLLATION"}  # Django has no use for them there either.
            if is_in_memory(settings):
                unused.discard("NAME")
        if unused:
            yield (
                f"On {provider}, {', '.join(sorted(unused))} in DATABASES[{alias!r}]['TEST'] had "
                "no effect, since Storeproof names and creates the database."
            )


def apply_character_set(provider: str, connection: Any) -> Iterator[str]:
    """Gives the empty database the CHARSET and COLLATION of `TEST`, or says that it cannot."""
    wanted = connection.settings_dict["TEST"]
    if connection.vendor == "mysql" and (wanted.get("CHARSET") or wanted.get("COLLATION")):
        with own_work(), connection.cursor() as cursor:
            cursor.execute(f"ALTER DATABASE {connection.creation.sql_table_creation_suffix()}")
    elif connection.vendor == "postgresql" and wanted.get("CHARSET"):
        with own_work(), connection.cursor() as cursor:
            cursor.execute(
                "SELECT getdatabaseencoding(), pg_encoding_to_char(pg_char_to_encoding(%s))",
                [wanted["CHARSET"]],
            )
            actual, named = cursor.fetchone()
        if actual != named:
            yield (
                f"On {provider}, the database's encoding is {actual}, and not the CHARSET "
                f"{wanted['CHARSET']} of DATABASES[{connection.alias!r}]['TEST']."
            )


def own_test_runner() -> str:
    """Gives `TEST_RUNNER` if the project has set one that does more than start pytest."""
    conf = sys.modules.get("django.conf")
    name = str(conf.settings.TEST_RUNNER) if conf and conf.settings.configured else ""
    return "" if name.startswith("django.test.") or "pytest" in name.lower() else name

"""Describes a schema that could not be built."""

import traceback
from pathlib import Path

from storeproof.integrations.alembic import Migrations
from storeproof.problems import Problem, problem

_PACKAGE = str(Path(__file__).parents[2])


def schema_failure(schema: object, provider: str, error: BaseException) -> Problem:
    """Describes the failure.

    The cause is the same on every provider, so that the gate reports it once.
    """
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(_PACKAGE) and "site-packages" not in frame.filename
    ]
    lines = [*traceback.format_list(frames), *traceback.format_exception_only(error)]
    name = schema.path.name if isinstance(schema, Migrations) else getattr(schema, "__name__", "")
    return problem(
        "schema-failed",
        f"The schema{f' {name}' if name else ''} could not be built, so its tests did not run.",
        f"Correct the migration or the tables; or leave a backend that they do not support out of "
        f"`providers`. On {provider}:\n{''.join(lines).rstrip()}",
    )

import json

import pytest

ENV = """
    from alembic import context

    from app import engine, metadata

    with engine.connect() as connection:
        context.configure(connection=connection, target_metadata=metadata)
        with context.begin_transaction():
            context.run_migrations()
"""
APP = """
    import os

    import sqlalchemy as sa

    engine = sa.create_engine(os.environ.get("DATABASE_URL", "sqlite:///real.db"))
    metadata = sa.MetaData()
"""


class Checker:
    """Writes an Alembic project, and runs `storeproof migrations` in any project."""

    def __init__(self, project):
        self._project = project
        self._last = None

    def alembic(self, *settings, app="", env='env = { DATABASE_URL = "{url}" }'):
        self._project.configure(*settings, "[tool.storeproof.app]", env)
        self._project.write("alembic.ini", "[alembic]", "script_location = %(here)s/migrations")
        self._project.write("migrations/env.py", ENV)
        self._project.write("app.py", APP, app)

    def revision(self, name, up, down=None, top="", parent=...):
        """`up` and `down` are a line of code, or a list of them."""
        parent, self._last = self._last if parent is ... else parent, name
        lines = ["import sqlalchemy as sa", "from alembic import op", top]
        lines.append(f"revision, down_revision = {name!r}, {parent!r}")
        for function, code in ("upgrade", up), ("downgrade", down):
            body = [code] if isinstance(code, str) else code
            lines += [f"def {function}():\n    " + "\n    ".join(body)] if body else []
        self._project.write(f"migrations/versions/{name}.py", *lines)

    def __call__(self, *arguments):
        run = self._project.storeproof("migrations", *arguments)
        run.file = json.loads(
            (self._project.path / "storeproof-report/migrations.json").read_text()
        )
        run.failures = self._kinds(run, advice=False)
        run.advice = self._kinds(run, advice=True)
        rows = (line.split("  ") for line in run.output.splitlines())
        run.table = {row[0]: [cell.strip() for cell in row[1:] if cell] for row in rows}
        return run

    def _kinds(self, run, advice):
        """Gives the providers of each finding, by its file's name and its kind."""
        found = {}
        for one in run.file["findings"]:
            if one["advice"] is advice:
                name = one["file"].rpartition("/")[2].removesuffix(".py")
                found.setdefault(f"{name} {one['kind']}", set()).add(one["provider"])
        return found


@pytest.fixture
def check(project):
    project.env(PYTHONIOENCODING="utf-8")
    return Checker(project)

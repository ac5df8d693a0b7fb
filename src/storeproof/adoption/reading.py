"""Makes a first guess at the configuration, from the project's files alone."""

import ast
import re
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from storeproof.adoption.django_module import find_settings
from storeproof.adoption.events import SQLITE_URL
from storeproof.adoption.guess import Guess
from storeproof.adoption.selectors import find_selectors
from storeproof.adoption.sources import Sources
from storeproof.adoption.variables import Variables, is_address, text_of

_DRIVERS = dict.fromkeys(("sqlite3", "aiosqlite", "apsw"), "sqlite")
_DRIVERS |= dict.fromkeys(("psycopg", "psycopg2", "asyncpg", "pg8000", "aiopg"), "postgres")
_DRIVERS |= dict.fromkeys(("pymysql", "MySQLdb", "aiomysql", "asyncmy"), "mysql")
_DRIVERS |= {"pyodbc": "sqlserver", "pymssql": "sqlserver", "oracledb": "oracle"}
_LIBRARIES = {
    *("sqlalchemy", "sqlmodel", "flask_sqlalchemy", "alembic", "django", "peewee", "playhouse"),
    *("tortoise", "databases", "dataset", "pony", "piccolo", "ormar", "advanced_alchemy"),
}
"""Those that serve several products."""
_MAKES_TABLES = r"create_all\b|\bupgrade\(|create_tables\("
_NOPROC = tuple(f"--postgresql-{part}={{{part}}}" for part in ("host", "port", "user", "password"))
_SERVER = "://{user}:{password}@{host}:{port}/"


class Reading:
    """What the files of the project in the working folder say."""

    def __init__(self) -> None:
        self.sources = sources = Sources()
        self._django = find_settings(sources)
        self.variables = Variables(sources, bool(self._django))
        self.guess = self._first_guess()

    @property
    def uses_database(self) -> bool:
        """Whether anything in the files suggests a SQL database."""
        has_package = not self.sources.imported.isdisjoint({*_DRIVERS, *_LIBRARIES})
        guess = self.guess
        return bool(has_package or guess.variables or guess.django or any(guess.schemas))

    @property
    def knows_sqlite(self) -> bool:
        return self.sources.mentions(rf"{SQLITE_URL}|backends\.sqlite3|import (aio)?sqlite")

    @property
    def has_postgres_driver(self) -> bool:
        """Whether the code itself imports one."""
        return any(_DRIVERS.get(name) == "postgres" for name in self.sources.imported)

    def first_files(self) -> list[str]:
        """Lists the tests' files that name a database, which a sample should not miss."""
        pattern = "|".join([SQLITE_URL, *map(re.escape, self.guess.variables)])
        return [str(f) for f, text in self.sources.test_code.items() if re.search(pattern, text)]

    def untried(self) -> Guess:
        """Gives the guess to write when no test can be watched, with `redirect` if it seems due."""
        tests = "\n".join(self.sources.test_code.values())
        has_own_engine = re.search(
            rf"(?i)(engine\(\s*|\w*(url|uri)\W*\s*[=:]\s*)f?{SQLITE_URL}", tests
        )
        is_sqlalchemy = self.sources.mentions("sqlalchemy|sqlmodel") and not self.guess.only
        return replace(self.guess, redirect=bool(has_own_engine and is_sqlalchemy))

    def _first_guess(self) -> Guess:
        sources, variables = self.sources, self.variables.candidates()
        selectors = find_selectors(sources)
        # A variable such as DATABASE_URL may be tested for, but it is still an address.
        selectors = {
            name: values
            for name, values in selectors.items()
            if name not in variables or variables[name].only
        }
        args = self._args()
        has_libpq_variables = (
            self.has_postgres_driver
            and not (variables or args)
            and bool(re.search(r"\bPG(HOST|DATABASE)\b", sources.set_up + self._tests))
        )
        providers = {one.only for one in variables.values()}
        is_all_for_postgres = providers == {"postgres"} and not (self._django or selectors)
        needs_postgres = (has_libpq_variables or is_all_for_postgres) and not self.knows_sqlite
        return Guess(
            variables,
            selectors,
            args,
            self._django,
            self._schemas(),
            self._drivers([*variables]),
            has_libpq_variables,
            only="postgres" if needs_postgres else self._only(),
        )

    @property
    def _tests(self) -> str:
        return "\n".join(self.sources.test_code.values())

    def _only(self) -> str:
        """Gives the provider of code that is written for one driver, and can run on no other."""
        products = {_DRIVERS[name] for name in self.sources.imported if name in _DRIVERS}
        is_raw = self.sources.imported.isdisjoint(_LIBRARIES) and not Path("alembic.ini").is_file()
        return products.pop() if is_raw and len(products) == 1 and not self._django else ""

    def _schemas(self) -> tuple[str, ...]:
        if not Path("alembic.ini").is_file() or self._django:
            return ("",)
        return ("", "alembic.ini") if re.search(_MAKES_TABLES, self._tests) else ("alembic.ini", "")

    def _args(self) -> tuple[tuple[str, ...], ...]:
        """Gives the ways to pass the address to an option of the project's, or of a plugin."""
        if "postgresql_noproc" in self._tests:
            return _NOPROC, ()
        for _, tree in self.sources.trees(r"\.addoption\("):
            for call in ast.walk(tree):
                if isinstance(call, ast.Call) and ast.unparse(call.func).endswith(".addoption"):
                    option = next((t for t in map(text_of, call.args) if t and "--" in t), "")
                    words = re.sub("(db|database|ur[li]|dsn)", r"_\1_", option.replace("-", "_"))
                    if is_address(words) and not re.search("mongo|redis|mysql|sqlite", option):
                        forms = ["{url}", "{async_url}", "{plain_url}"]
                        # Its help shows an address with no database: the tests add a name to it.
                        is_server = re.search(r"://[^\s/]+/[^\w<{]", ast.unparse(call))
                        schemes = ["postgresql"] * bool(find_spec("psycopg2"))
                        servers = [f"{one}{_SERVER}" for one in (*schemes, "postgresql+psycopg")]
                        forms = [*servers, *forms] if is_server else [*forms, *servers]
                        return *((f"{option}={form}",) for form in forms), ()
        return ()

    def _drivers(self, variables: list[str]) -> dict[str, str]:
        """Gives the drivers that the project's own PostgreSQL URLs name first, if installed.

        One that it only declares is chosen by each run, and needs no key.
        """
        named = [
            driver
            for name in variables
            for product, driver in self.variables.drivers(name)
            if product.startswith("postgres")
        ]
        named += re.findall(r"postgresql\+(\w+):", "\n".join(self.sources.code.values()))
        found = {}
        for key, choices in ("driver", ("psycopg2", "psycopg")), ("async_driver", ("asyncpg",)):
            driver = next((one for one in named if one in choices and find_spec(one)), "psycopg")
            if driver != "psycopg":
                found[key] = driver
        return found

import tomllib

import pytest

from storeproof.adoption.reading import Reading
from storeproof.adoption.table import render

MANAGE = {"manage.py": "os.environ.setdefault('DJANGO_SETTINGS_MODULE', 'site.settings')"}
POSTGRES = "DATABASES = {'default': {'ENGINE': 'django.db.backends.postgresql'}}"
SQLITE = "DATABASES = {'default': {'ENGINE': 'django.db.backends.sqlite3'}}"
ONLY_POSTGRES = {"providers": ["postgres"], "require": ["postgres"]}


def written(project, files):
    """Gives the table as it is read back from its TOML."""
    project.env(DJANGO_SETTINGS_MODULE=None)
    for name, text in {"shop/tests.py": "", **files}.items():
        project.write(name, text)
    guess = Reading().untried()
    guess.config()
    return tomllib.loads(render(guess.table()))["tool"]["storeproof"]


def own(**env):
    return {"provider": {provider: {"env": values} for provider, values in env.items()}}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {"alembic.ini": "", "db.py": "import alembic\ncreate_async_engine(env['A_DB_URL'])"},
            {"schema": "alembic.ini", "app": {}},
        ),
        (
            {
                "alembic.ini": "",
                "db.py": "import sqlalchemy\ncreate_async_engine(os.environ['SHOP_DATABASE_URL'])",
                "conftest.py": "metadata.create_all(engine)",
            },
            {"app": {"env": {"SHOP_DATABASE_URL": "{async_url}"}}},
        ),
        (
            {
                "db.py": """
                import sqlalchemy
                class S(BaseSettings):
                    model_config = SettingsConfigDict(env_prefix="shop_")
                    database_url: str
                    store: str = Field("postgresql://db/shop", alias="STORE")
                    redis_db_url: str
                    search_db_url: str = "http://localhost"
                """
            },
            {"app": {"env": {"SHOP_DATABASE_URL": "{url}", "STORE": "{url}"}}},
        ),
        (
            {"db.py": "import asyncpg\nURLS = os.environ['TEST_DATABASE_URLS']"},
            ONLY_POSTGRES | {"app": {"env": {"TEST_DATABASE_URLS": "{dsn}"}}},
        ),
        (
            {
                "db.py": """
                import sqlalchemy
                url = os.getenv("DB_URL").replace("postgresql://", "postgresql+asyncpg://")
                create_async_engine(url)
                """
            },
            {"app": {"env": {"DB_URL": "{plain_url}"}}},
        ),
        (
            {
                "db.py": "import sqlalchemy\nos.getenv('DB_URI_SYNC'), os.getenv('DB_URI_ASYNC')",
                "tox.ini": "setenv =\n  DB_URI_SYNC = postgresql+psycopg2://localhost/shop",
            },
            {
                "provider": {"postgres": {"driver": "psycopg2"}},
                "app": {"env": {"DB_URI_SYNC": "{url}", "DB_URI_ASYNC": "{async_url}"}},
            },
        ),
        (
            {"db.py": "import sqlalchemy\nos.environ.get('STORE', 'sqlite://')"},
            {"app": {"env": {"STORE": "{url}"}} | own(sqlite={"STORE": "sqlite://"})},
        ),
        (
            {"db.py": "import sqlalchemy\nconfig('DB_HOST'), os.getenv('DB_PASSWORD')"},
            ONLY_POSTGRES
            | {"app": own(postgres={"DB_HOST": "{host}", "DB_PASSWORD": "{password}"})},
        ),
        (
            {"conftest.py": "import sqlalchemy\ncreate_engine('sqlite://')"},
            {"app": {"redirect": True}},
        ),
        (
            {"conftest.py": "import sqlalchemy\nparser.addoption('--dburi')"},
            {"app": {"provider": {"postgres": {"args": ["--dburi={url}"]}}}},
        ),
        (
            {"examples/db.py": "import sqlalchemy\nos.getenv('DB_URL')", "old.py": "print 'env.'"},
            {"app": {}},
        ),
        ({"shop/conftest.py": "settings.configure()", **MANAGE}, None),
        ({"runtests.py": "settings.configure()"}, {"app": {"django": "runtests.py"}}),
        (
            {"pytest.ini": "DJANGO_SETTINGS_MODULE = site.test", **MANAGE},
            {"app": {"django": "site.test"}},
        ),
        ({"src/site/settings.py": "INSTALLED_APPS = []"}, {"app": {"django": "site.settings"}}),
        (
            {"site/settings.py": "dj_database_url.config()", **MANAGE},
            {"app": {"django": "site.settings", "env": {"DATABASE_URL": "{plain_url}"}}},
        ),
    ],
)
def test_the_first_guess(project, files, expected):
    assert written(project, files) == {"require": ["sqlite"], **(expected or {"app": {}})}


@pytest.mark.parametrize(
    ("settings", "values"),
    [
        (f"if os.getenv('DB') == 'postgres': {POSTGRES}", {"postgres": "postgres"}),
        (
            "if os.getenv('DB') in ['mysql', 'mariadb']: pass",
            {"mysql": "mysql", "mariadb": "mariadb"},
        ),
        (
            "kind = os.getenv('DB', 'sqlite').lower()\nif kind != 'pg': pass",
            {"sqlite": "sqlite", "postgres": "pg"},
        ),
        (
            f"if env('DB', default='0') == '1': {POSTGRES}\nelse: {SQLITE}",
            {"sqlite": "0", "postgres": "1"},
        ),
        (f"if not os.environ.get('DB'): {SQLITE}\nelse: {POSTGRES}", {"postgres": "true"}),
        (
            "ALL = {'sqlite3': 1, 'postgresql': 2}\nDATABASES = ALL[os.environ['DB']]",
            {"sqlite": "sqlite3", "postgres": "postgresql"},
        ),
        (
            "D = {'ENGINE': 'django.db.backends.' + os.getenv('DB', 'postgresql_psycopg2')}",
            {"sqlite": "sqlite3", "postgres": "postgresql_psycopg2", "oracle": "oracle"}
            | {"mysql": "mysql", "mariadb": "mysql"},
        ),
        ("if os.getenv('DB') == 'production': DEBUG = False", {}),
    ],
)
def test_a_variable_that_chooses_the_backend_gets_each_providers_value(project, settings, values):
    app = written(project, {"site/settings.py": settings, **MANAGE})["app"]

    assert {name: one["env"]["DB"] for name, one in app.get("provider", {}).items()} == values


def test_any_text_is_written_as_it_is():
    table = {"app": {"env": {"a.b": 'é"\\\n\x7f😀', "LONG": "x" * 100}, "args": ["'"]}}

    assert tomllib.loads(render(table))["tool"]["storeproof"] == table

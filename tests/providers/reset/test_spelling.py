"""A new spelling is a new string, and the same address to the driver. No server is asked."""

import os

import oracledb
import pytest
from sqlalchemy import create_engine, make_url

from storeproof.providers.sql.engine.url_alias import url_alias


@pytest.mark.parametrize(
    ("url", "aside"),
    [
        ("postgresql+psycopg://u:p@h/d?connect_timeout=3", "connect_timeout"),
        ("mariadb+pymysql://u:p@h/d", "connect_timeout"),
        ("oracle+oracledb://u:p@h/?service_name=s", "terminal"),
    ],
)
def test_only_a_harmless_parameter_differs(url, aside):
    def arguments(generation):
        spelt = url_alias(make_url(url), generation)
        return create_engine(spelt).dialect.create_connect_args(spelt)[1] | {"context": None}

    first, second = arguments(0), arguments(7)

    assert {name for name in second if second[name] != first.get(name)} == {aside}
    if aside == "terminal":
        assert oracledb.ConnectParams(terminal=second[aside]).terminal == "storeproof7"


def test_a_path_has_as_many_spellings_as_it_needs(tmp_path):
    url = make_url(f"sqlite:///{tmp_path}/test.db")

    paths = {url_alias(url, generation).database for generation in range(5000)}

    assert len(paths) == 5000
    assert {os.path.normpath(path) for path in paths} == {url.database}
    assert max(map(len, paths)) < len(url.database) + 30

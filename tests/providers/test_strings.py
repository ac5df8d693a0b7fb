"""Nothing here connects: the hosts and logins are made up."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import URL, make_url

from storeproof import Address
from storeproof.problems import Problem, StoreproofError
from storeproof.providers.connection_strings import keywords
from storeproof.providers.connection_strings.options import BadConnectionString
from tests.providers.backends import entry_for, provider_for

CASES = json.loads(Path(__file__).with_name("connection_strings.json").read_bytes())["cases"]
SAYS = {
    "unescaped_at_in_password": "%40",
    "bad_port": "port",
    "wrong_engine": "not for",
    "unexpanded_placeholder": "placeholder-variable",
    "empty": "empty-variable",
    "unquoted_semicolon": "semicolon",
    "missing_database": "no database",
    "missing_credentials": "no user and password",
}
seeded = settings(max_examples=150, derandomize=True, database=None, deadline=None)


def refusal(name, value, **table):
    entry = entry_for(name, value, **table)
    if entry.problem:
        return str(entry.problem)
    with pytest.raises(StoreproofError, match="bad-connection-string") as caught:
        entry.provider_class()(entry.settings)
    assert caught.value.__context__ is None
    return str(caught.value)


def fields(name, value):
    found = provider_for(name, value).address()
    return found.host, found.port, found.database, found.user, next(iter(found.passwords), None)


@pytest.fixture(autouse=True)
def no_ambient_password(monkeypatch):
    monkeypatch.delenv("PGPASSWORD", raising=False)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["provider"])
def test_strings_as_people_paste_them(case):
    if "expect" in case:
        assert fields(case["provider"], case["value"]) == tuple(case["expect"].values())
    else:
        message = refusal(case["provider"], case["value"])
        assert SAYS[case["error"]] in message
        assert f"STOREPROOF_{case['provider'].upper()}" in message
        assert not any(piece in message for piece in ("Fake-pw1", "ss@", "cd"))


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("postgres", "postgresql://u@srv:p/w#?x@h/d", ("h", None, "d", "u@srv", "p/w#?x")),
        (
            "postgres",
            "jdbc:postgresql://h:1/d?user=u@srv&password=p@w",
            ("h", 1, "d", "u@srv", "p@w"),
        ),
        (
            "postgres",
            "postgres://u:pw@[::1]:6/d?schema=app&pgbouncer=true",
            ("::1", 6, "d", "u", "pw"),
        ),
        ("postgres", "postgresql://u:pw@a:1,b:2/d", ("a,b", 1, "d", "u", "pw")),
        ("postgres", "postgresql:///d?host=/run/pg", ("/run/pg", None, "d", None, None)),
        ("postgres", "postgresql://u@%2Frun%2Fpg/d", ("/run/pg", None, "d", "u", None)),
        ("postgres", "host=h user=u password='a;b=c' dbname=d", ("h", None, "d", "u", "a;b=c")),
        ("postgres", "password=a;b host=h user=u", ("h", None, None, "u", "a;b")),
        (
            "postgres",
            "Server=h:7; User Id=u; Password='a;''b'; Pooling=no",
            ("h", 7, None, "u", "a;'b"),
        ),
        ("postgres", "postgresql://u:a${b}c$D@h/d", ("h", None, "d", "u", "a${b}c$D")),
        (
            "mysql",
            "jdbc:mysql://h/d?user=u&password=pw&serverTimezone=UTC",
            ("h", None, "d", "u", "pw"),
        ),
        ("mariadb", "mysql://u:%E2%82%AC@h", ("h", None, None, "u", "€")),
        ("sqlserver", "Driver={X};Server=h,5;UID=u;PWD={a;}}b}", ("h", 5, "master", "u", "a;}b")),
        (
            "sqlserver",
            "Server=.\\X;Trusted_Connection=True",
            ("localhost\\X", None, "master", None, None),
        ),
        (
            "sqlserver",
            "jdbc:sqlserver://h;instanceName=X;user=u;password={;}",
            ("h\\X", None, "master", "u", ";"),
        ),
        ("sqlserver", "sqlserver://u:pw@h:5?database=d", ("h", 5, "d", "u", "pw")),
        ("oracle", 'u/"p@s/s"@h/svc', ("h", None, "svc", "u", "p@s/s")),
        ("oracle", "jdbc:oracle:thin:u/pw@h:1522:XE", ("h", 1522, "XE", "u", "pw")),
        ("oracle", "jdbc:oracle:thin:@//h/svc?user=u&password=pw", ("h", None, "svc", "u", "pw")),
        ("oracle", "User Id=u;Password=pw;Data Source=h:1521/svc", ("h", 1521, "svc", "u", "pw")),
    ],
)
def test_rarer_shapes(name, value, expected):
    assert fields(name, value) == expected
    url = provider_for(name, value).base
    assert make_url(url.render_as_string(hide_password=False)) == url


@pytest.mark.parametrize(
    ("name", "value", "reaches_the_driver"),
    [
        ("postgres", "postgres://u@h/d?sslmode=require", "sslmode=require"),
        ("postgres", "postgresql+asyncpg://u@h/d?ssl=verify-ca", "sslmode=verify-ca"),
        ("postgres", "jdbc:postgresql://h/d?ssl=true", "sslmode=verify-full"),
        (
            "postgres",
            "Host=h;SSL Mode=VerifyFull;Root Certificate=ca",
            "verify-full&sslrootcert=ca",
        ),
        ("mysql", "mysql://u@h/d?ssl-mode=REQUIRED", "ssl_check_hostname=false"),
        ("mysql", "mysql://u@h/d?ssl_ca=ca&ssl_verify_identity=1", "ca=ca&ssl_check_hostname=true"),
        ("mysql", "Server=h;Uid=u;SslMode=VerifyCA;SslCa=ca", "ca=ca&ssl_check_hostname=false"),
        ("sqlserver", "Server=h;UID=u;Encrypt=True", "Encrypt=yes"),
        ("sqlserver", "Server=h;UID=u;Trust Server Certificate=False", "TrustServerCertificate=no"),
        (
            "sqlserver",
            "jdbc:sqlserver://h;user=u;hostNameInCertificate=x",
            "HostnameInCertificate=x",
        ),
        ("oracle", "oracle://u:pw@h/?service_name=s&protocol=tcps", "(PROTOCOL=tcps)"),
        ("oracle", "u/pw@tcps://h/s?ssl_server_dn_match=true", "tcps://h/s?ssl_server_dn_match"),
    ],
)
def test_a_tls_option_is_carried_over(name, value, reaches_the_driver):
    provider = provider_for(name, value, disposable=name == "postgres")
    assert reaches_the_driver in provider.dsn("storeproof_x")


def test_pymysql_is_not_told_a_false_that_it_would_read_as_true():
    assert provider_for("mysql", "mysql://u@h/d?ssl_disabled=false").base.query == {}


@pytest.mark.parametrize(
    ("name", "value", "says"),
    [
        ("postgres", "jdbc:postgresql://h/d?sslfactory=x", "TLS option sslfactory"),
        ("postgres", "Host=h;SSL Mode=Sometimes", "Use one of"),
        ("mysql", "jdbc:mysql://h/d?trustCertificateKeyStoreUrl=x", "TLS option"),
        ("sqlserver", "jdbc:sqlserver://h;user=u;trustStore=x", "TLS option trustStore"),
        ("sqlserver", "Driver=FreeTDS;Server=h;UID=u;Encrypt=yes", "TLS option Encrypt"),
        ("oracle", "u/pw@tcps://h/s?javax.net.ssl.trustStore=x", "TLS option"),
        ("postgres", "postgresql://u:Sekr@it/Sekr@h/d", "%40"),
        ("postgres", "postgresql://u:x@Sekr?it@h/d", "%40"),
        ("postgres", "postgresql://u:Sekr/d", "port"),
        ("postgres", "postgresql://u:Sekr@h:99999/d", "port"),
        ("postgres", "postgresql://h/d?password=x&Sekr", "%26"),
        ("postgres", "host=h password=x Sekr", "single quotes"),
        ("postgres", "Host=h;Password=x;Sekr=it", "after the password"),
        ("postgres", "Host=h;Prot=1", "Prot"),
        ("postgres", "Server=h;Initial Catalog=d", "for SQL Server"),
        ("postgres", "Sekr", "as local"),
        ("postgres", "https://u:Sekr@h", "another kind"),
        ("postgres", "postgresql://u:\udcffSekr@h", "UTF-8"),
        ("oracle", "local", "docker"),
        ("mysql", "u:Sekr@tcp(h:3306)/d?parseTime=true", "Write it like"),
        ("sqlserver", "Server=h;UID=u;PWD='Sekr", "not closed"),
        ("sqlserver", "Server=h:1433;UID=u", "host,port"),
        ("sqlserver", "Server=h;Database=d", "no login"),
        ("oracle", "u/Sekr@h:x/s", "port"),
        ("oracle", "u/Sekr", "no user and password"),
        ("oracle", "u/Sekr@", "no user|address"),
        ("oracle", "u/Sekr@(DESCRIPTION=(ADDRESS=(HOST=h)", "address"),
        ("oracle", "jdbc:postgresql://h/d", "for PostgreSQL"),
    ],
)
def test_a_refusal_gives_its_cure_and_no_piece_of_the_password(name, value, says):
    message = refusal(name, value)
    assert any(words in message for words in says.split("|"))
    assert "Sekr" not in message


@pytest.mark.parametrize(
    "value",
    [
        *("$DATABASE_URL", "${DATABASE_URL}", "%DATABASE_URL%", "{{ url }}", "#{Url}#", "null"),
        *("postgresql://u:${PASSWORD}@h/d", "postgresql://u:$PGPASSWORD@h/d", "Host=$(host);"),
        *("postgresql://u:[YOUR-PASSWORD]@h/d", "Host=h;Password={your_password}"),
        *("postgresql://<user>:pw@h/d", "postgresql://u:***@h/d", "docker:${IMAGE}"),
    ],
)
def test_a_placeholder_is_named_as_one(value):
    assert entry_for("postgres", value).problem.code == "placeholder-variable"


@pytest.mark.parametrize(
    ("name", "value"),
    [("mysql", "mysql://u@h"), ("sqlserver", "Server=h;UID=u"), ("oracle", "system/pw@h/s")],
)
def test_disposable_needs_a_database_that_is_not_the_servers_own(name, value):
    assert "disposable" in refusal(name, value, disposable=True)


@pytest.mark.parametrize("dialect", ["mysql", "mariadb"])
def test_mariadb_keeps_the_dialect_that_the_url_names(dialect):
    assert provider_for("mariadb", f"{dialect}://u@h/d").base.get_backend_name() == dialect


def test_a_change_of_driver_is_announced():
    assert "asyncpg" in provider_for("postgres", "postgresql+asyncpg://u@h/d").note()
    assert provider_for("postgres", "postgresql+psycopg://u@h/d").note() is None


AWKWARD = st.text(" \t\n;=\"'{}\\@:/?#&%+aé")


@seeded
@given(
    st.lists(
        st.tuples(
            st.from_regex(r"[A-Za-z]([A-Za-z ]{0,5}[a-z])?", fullmatch=True),
            AWKWARD,
            st.sampled_from(['""', "''", "{}"]),
            st.sampled_from(["", " ", "\n"]),
        ),
        max_size=4,
    )
)
def test_the_splitter_returns_whatever_was_quoted(pairs):
    text = ";".join(
        f"{gap}{key}{gap}={gap}{opener}{value.replace(closer, closer * 2)}{closer}{gap}"
        for key, value, (opener, closer), gap in pairs
    )
    assert keywords.split(text) == [(key, value) for key, value, *_ in pairs]


@seeded
@given(AWKWARD)
def test_the_splitter_loses_no_letter_of_a_string_that_it_accepts(text):
    try:
        pairs = keywords.split(f"a={text}")
    except BadConnectionString:
        return
    assert "".join(key + value for key, value in pairs).count("a") == text.count("a") + 1


@seeded
@given(AWKWARD.filter(str.strip))
def test_any_password_survives_a_url_and_then_odbc(password):
    url = URL.create("mssql", "u", password, "h", None, "d").render_as_string(hide_password=False)
    odbc = provider_for("sqlserver", url).dsn("storeproof_x")
    assert fields("sqlserver", url)[-1] == password
    if password == password.strip() and password[0] not in "'\"":  # ODBC has no such quotes.
        assert dict(keywords.split(odbc))["PWD"] == password


@settings(seeded, max_examples=300)
@given(st.sampled_from(CASES), st.integers(0, 150), st.integers(0, 3), AWKWARD)
def test_a_damaged_string_is_read_or_refused_and_never_crashes(case, at, cut, junk):
    entry = entry_for(case["provider"], case["value"][:at] + junk + case["value"][at + cut :])
    try:
        found = entry.problem or entry.provider_class()(entry.settings).address()
    except StoreproofError as error:
        found = error.problem
    if isinstance(found, Problem):
        assert found.cause and found.cure and "Fake-pw1" not in found.message
    else:
        assert isinstance(found, Address) and (found.port is None or 0 < found.port < 65536)

"""Column types that mean the same on every SQL provider.

Text is kept as UTF-8 bytes. As text, MySQL and SQL Server would fold case and drop trailing spaces,
PostgreSQL would sort by locale and refuse NUL, and Oracle would read '' as NULL.
"""

from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, Dialect, LargeBinary, TypeDecorator
from sqlalchemy.dialects import mssql, mysql, oracle
from sqlalchemy.types import TypeEngine

from storeproof.suites.kit.clock import from_micros, to_micros
from storeproof.suites.kit.names import MAX_BYTES


class Name(TypeDecorator[str]):
    """Short, non-empty text that compares exactly, sorts by code point and can be indexed."""

    impl = LargeBinary
    cache_ok = True

    def __init__(self, most_bytes: int = MAX_BYTES) -> None:
        super().__init__()
        self.most_bytes = most_bytes

    def load_dialect_impl(self, dialect: Dialect) -> TypeEngine[Any]:
        sized: dict[str, TypeEngine[Any]] = {
            "mysql": mysql.VARBINARY(self.most_bytes),
            "mariadb": mysql.VARBINARY(self.most_bytes),
            "mssql": mssql.VARBINARY(self.most_bytes),
            "oracle": oracle.RAW(self.most_bytes),
        }
        return dialect.type_descriptor(sized.get(dialect.name, LargeBinary()))

    def process_bind_param(self, value: str | None, dialect: Dialect) -> bytes | None:
        return None if value is None else value.encode()

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> str | None:
        return None if value is None else bytes(value).decode()


class Blob(TypeDecorator[bytes]):
    """Bytes of any length, for storing only: Oracle cannot compare or index them."""

    impl = LargeBinary
    cache_ok = True

    def load_dialect_impl(self, dialect: Dialect) -> TypeEngine[Any]:
        unbounded: dict[str, TypeEngine[Any]] = {
            "mysql": mysql.LONGBLOB(),
            "mariadb": mysql.LONGBLOB(),
            "mssql": mssql.VARBINARY("max"),
        }
        return dialect.type_descriptor(unbounded.get(dialect.name, LargeBinary()))

    def process_bind_param(self, value: bytes | None, dialect: Dialect) -> bytes | None:
        # The leading byte keeps an empty value apart from NULL on Oracle.
        return None if value is None else b"\x01" + value

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> bytes | None:
        return None if value is None else bytes(value)[1:]


class Words(TypeDecorator[str]):
    """Text of any length, for storing only."""

    impl = Blob
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> bytes | None:
        return None if value is None else value.encode()

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> str | None:
        return None if value is None else value.decode()


class Instant(TypeDecorator[datetime]):
    """An aware time, as microseconds since 1970. Native types round, or lose the zone."""

    impl = BigInteger
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> int | None:
        return None if value is None else to_micros(value)

    def process_result_value(self, value: int | None, dialect: Dialect) -> datetime | None:
        return None if value is None else from_micros(int(value))

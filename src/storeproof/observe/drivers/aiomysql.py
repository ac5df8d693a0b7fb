"""aiomysql."""

from typing import Any

from storeproof.observe.drivers import pymysql
from storeproof.observe.patching import Tap


class Connection(pymysql.Connection):
    driver = "aiomysql"
    is_async = True

    def is_closed(self) -> bool:
        return bool(self.raw.closed)

    async def run(self, sql: str) -> Any:
        with self.keeping_result():
            await self.raw.query(sql)
            return self.raw._result.rows[0][0]

    async def command(self, sql: str) -> Any:
        with self.keeping_result():
            await self.raw.query(sql)


def install(aiomysql: Any) -> None:
    tap = Tap(Connection)
    pymysql.tap_mysql(tap, aiomysql.Connection, aiomysql.Cursor)
    tap.calls(aiomysql.Connection, "ensure_closed", kind="close")

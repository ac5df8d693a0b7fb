"""aiomysql."""

from typing import Any

from storeproof.observe.drivers import pymysql
from storeproof.observe.operations import MAX_QUERIED_ROWS, Operation, params_of
from storeproof.observe.patching import Patcher


class Connection(pymysql.Connection):
    driver = "aiomysql"
    is_async = True

    def is_closed(self) -> bool:
        return bool(self.raw.closed)

    async def run(self, sql: str) -> Any:
        with self.keeping_result():
            await self.raw.query(sql)
            return self.raw._result.rows[0][0]

    async def query(self, sql: str, values_of: Operation | None = None) -> Any:
        async with self.raw.cursor() as cursor:
            await cursor.execute(sql, *params_of(values_of))
            rows = list(await cursor.fetchmany(MAX_QUERIED_ROWS)) if cursor.description else []
            return rows, -1 if rows else cursor.rowcount

    async def command(self, sql: str) -> Any:
        with self.keeping_result():
            await self.raw.query(sql)


def install(aiomysql: Any) -> None:
    patcher = Patcher(Connection)
    pymysql.patch_mysql(patcher, aiomysql.Connection, aiomysql.Cursor)
    patcher.calls(aiomysql.Connection, "ensure_closed", kind="close")

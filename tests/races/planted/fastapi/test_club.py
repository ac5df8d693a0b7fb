import httpx
import pytest
from club import Member, Order, Receipt, Tag, app, earn, engine, open_session, tag
from fastapi.testclient import TestClient
from sqlalchemy import event, func, select
from sqlalchemy.ext.asyncio import AsyncSession

if engine.name == "sqlite":  # Its driver would let a savepoint commit.
    event.listen(
        engine.sync_engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN")
    )


@pytest.fixture
async def session():
    """A session whose commits only release savepoints, in a transaction that is rolled back."""
    async with engine.connect() as connection:
        await connection.begin()
        options = {"join_transaction_mode": "create_savepoint", "expire_on_commit": False}
        async with AsyncSession(connection, **options) as session:
            app.dependency_overrides[open_session] = lambda: session
            yield session
    app.dependency_overrides.clear()


@pytest.fixture
async def client(session):
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://t") as client:
        yield client


async def saved(session, row):
    session.add(row)
    await session.commit()
    return row


async def test_join(client):
    assert [(await client.post("/join/bob")).status_code for _ in "ab"] == [201, 409]


def test_card():
    with TestClient(app) as client:
        assert client.post("/card/1").status_code == 200


async def test_pay(client, session):
    await client.post(f"/pay/{(await saved(session, Order())).id}")
    assert await session.scalar(func.count(Receipt.id)) == 1


async def test_earn(session):
    await earn(session, await saved(session, Member(name="ann")), 5)
    assert await session.scalar(select(Member.points)) == 5


async def test_tag(session):
    await tag(session, "new")
    await tag(session, "new")
    assert await session.scalar(func.count(Tag.id)) == 1

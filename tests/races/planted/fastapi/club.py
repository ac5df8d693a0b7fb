import os
from contextlib import suppress
from typing import Annotated

from fastapi import Depends, FastAPI, HTTPException
from sqlalchemy import Boolean, Column, Integer, NullPool, String, select, update
from sqlalchemy.exc import IntegrityError
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import declarative_base

FIXED = bool(os.environ.get("FIXED"))
app, Base = FastAPI(), declarative_base()
engine = create_async_engine(os.environ["DATABASE_URL"], poolclass=NullPool)


class Member(Base):
    __tablename__ = "members"
    id = Column(Integer, primary_key=True)
    name = Column(String(40), unique=FIXED)
    points = Column(Integer, default=0)


class Tag(Base):
    __tablename__ = "tags"
    id = Column(Integer, primary_key=True)
    name = Column(String(40), unique=FIXED)


class Card(Base):
    __tablename__ = "cards"
    member = Column(Integer, primary_key=True, autoincrement=False)


class Order(Base):
    __tablename__ = "orders"
    id = Column(Integer, primary_key=True)
    is_paid = Column(Boolean, default=False)


class Receipt(Base):
    __tablename__ = "receipts"
    id = Column(Integer, primary_key=True)


async def open_session():
    async with AsyncSession(engine) as session:
        yield session


Session = Annotated[AsyncSession, Depends(open_session)]


@app.post("/join/{name}", status_code=201)
async def join(name: str, session: Session):
    if not await session.scalar(select(Member).filter_by(name=name)):
        with suppress(IntegrityError):
            session.add(Member(name=name))
            return await session.commit()
    raise HTTPException(409)


@app.post("/card/{member}")
async def issue_card(member: int, session: Session):
    if not await session.get(Card, member):
        with suppress(IntegrityError if FIXED else ()):
            session.add(Card(member=member))
            await session.commit()


@app.post("/pay/{order}")
async def pay(order: int, session: Session):
    paying = update(Order).filter_by(id=order, is_paid=False).values(is_paid=True)
    if (await session.execute(paying)).rowcount:
        if not FIXED:
            await session.commit()
        session.add(Receipt())
        await session.commit()


async def earn(session, member, points):
    await session.refresh(member)
    member.points = (Member.points if FIXED else member.points) + points
    await session.commit()


async def tag(session, name):
    if not await session.scalar(select(Tag).filter_by(name=name)):
        with suppress(IntegrityError):
            async with session.begin_nested():
                session.add(Tag(name=name))

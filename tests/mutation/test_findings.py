"""The report holds what a test could usefully notice, and a cure that works."""

STORE = """
import peewee, tortoise

db = peewee.SqliteDatabase(":memory:")

class Note(db.Model):
    title = peewee.TextField()
    unread = peewee.BooleanField(default=True)

class Memo(tortoise.Model):
    title = tortoise.fields.TextField()

def retitle_and_drop(note):
    note.title = "new"
    note.save()
    note.delete_instance()

async def retitle_and_drop_memo(memo):
    await memo.refresh_from_db()
    memo.title = "new"
    await memo.save()
    await memo.delete()

def mark_read():
    Note.update(unread=False).where(Note.unread).execute()

def mark_unread():
    Note.update(unread=True).where(Note.title == "a").execute()

def page():
    return list(Note.select().order_by(Note.title))

def feed():
    return list(Note.select().order_by(Note.title))
"""
TESTS = """
import asyncio, store
from tortoise import Tortoise

def test_peewee():
    store.db.drop_tables([store.Note])
    store.db.create_tables([store.Note])
    notes = [store.Note.create(title=title) for title in "abc"]
    store.retitle_and_drop(notes[2])
    store.mark_unread()  # Here too, only the count differs.
    store.mark_read()
    store.mark_read()
    store.mark_unread()
    store.page()
    store.feed()

def test_tortoise():
    async def main():
        await Tortoise.init(db_url="sqlite://:memory:", modules={"models": ["store"]})
        try:
            await Tortoise.generate_schemas()
            await store.retitle_and_drop_memo(await store.Memo.create(title="old"))
        finally:
            await Tortoise.close_connections()
    asyncio.run(main())
"""


def test_an_orms_own_filters_repeated_orders_and_counts(project, mutate):
    project.write("store.py", STORE)
    project.write("test_store.py", TESTS)

    run = mutate()

    assert run.found.left_out == {}
    conditions = {one.function: one for one in run.found.mutants if "condition" in one.operator}
    assert {name: one.cure for name, one in conditions.items()} == {
        "mark_read": "Assert on the count, if the caller needs it.",
        "mark_unread": "Assert on the other rows.",
    }
    assert ("retitle_and_drop", "DELETE note skipped") in run.statuses
    assert ("retitle_and_drop_memo", "DELETE memo skipped") in run.statuses
    assert sum(one.operator == "reverse_order" for one in run.found.findings) == 2
    assert run.output.count("in the opposite order") == 1

"""The report holds what a test could usefully notice, and a cure that works."""

from storeproof.mutation.model import Mutant, Mutants
from storeproof.mutation.text import render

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


SHOP = """
from django.db import models

class Cart(models.Model):
    owner = models.TextField()
    expires_at = models.IntegerField(default=0)

class Line(models.Model):
    cart = models.ForeignKey(Cart, models.CASCADE)

def drop_carts(owner):
    Cart.objects.filter(owner=owner).delete()

def lapsed():
    return Cart.objects.filter(expires_at__lt=5).count()

def passing_on(get_response):
    return lambda request: get_response(request)
"""
SHOP_TESTS = """
import django, pytest
from django.conf import settings

settings.configure(
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
    INSTALLED_APPS=["shop"], MIDDLEWARE=["shop.models.passing_on"], ROOT_URLCONF=__name__,
    SECRET_KEY="x", ALLOWED_HOSTS=["*"], DEFAULT_AUTO_FIELD="django.db.models.AutoField",
    TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates"}],
)
django.setup()
from django.db import connection
from django.test import Client
from django.urls import path
from django.views.generic import DeleteView
from shop.models import *

urlpatterns = [path("<pk>", DeleteView.as_view(model=Cart, success_url="/"))]
with connection.schema_editor() as editor:
    editor.create_model(Cart), editor.create_model(Line)

def test_it():
    mine, theirs = (Cart.objects.create(owner=owner) for owner in ("me", "them"))
    Line.objects.create(cart=mine)
    assert lapsed() == 2
    assert Client().delete(f"/{theirs.pk}").status_code == 302
    drop_carts("me")
    assert not Cart.objects.exists()
"""


def test_a_deletes_own_filter_is_mutated_and_what_django_adds_is_not(project, mutate):
    project.write("shop/__init__.py", "")
    project.write("shop/models.py", SHOP)
    project.write("test_shop.py", SHOP_TESTS)

    run = mutate()

    assert run.statuses["drop_carts", "SELECT shop_cart without `owner = ?`"] == "never_mattered"
    assert {one.function for one in run.found.mutants} == {"drop_carts", "lapsed"}
    assert not [one for one in run.found.mutants if "shop_line" in one.change]
    assert any(one.operator == "boundary" for one in run.found.findings)
    assert "boundary" not in run.output


def test_the_short_report_leaves_out_a_killed_twin_and_an_idle_not_null():
    rows = {
        "killed": (1, "SELECT a without `tenant = ?`", "killed"),
        "twin": (1, "SELECT b without `tenant = ?`", "unnoticed"),
        "other-line": (2, "SELECT b without `tenant = ?`", "unnoticed"),
        "idle": (3, "SELECT b without `owner IS NOT NULL`", "never_mattered"),
        "differed": (4, "SELECT b without `owner IS NOT NULL`", "unnoticed"),
    }
    found = Mutants(
        mutants=[
            Mutant(id, "store.py", line, "find", "drop_condition", change, status)
            for id, (line, change, status) in rows.items()
        ]
    )

    def shown(is_whole):
        text = "\n".join(render(found, is_whole))
        return [id for id in rows if f"  {id}  " in text]

    assert shown(False) == ["other-line", "differed"]
    assert shown(True) == ["twin", "other-line", "idle", "differed"]

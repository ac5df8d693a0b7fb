"""Ordinary Django tests. Only the last two use anything of Storeproof's."""

import json
from urllib.request import ProxyHandler, build_opener

import pytest
from django.test import TestCase, TransactionTestCase
from tickets.models import Show, book


class BookingTests(TestCase):
    @classmethod
    def setUpTestData(cls):
        Show.objects.create(title="Matinee", seats=2)

    def test_booking_takes_a_seat(self):
        book("Matinee")
        self.assertEqual(self.client.get("/seats").json()["Matinee"], 1)

    async def test_shows_can_be_counted_from_async_code(self):
        self.assertEqual(await Show.objects.acount(), 2)

    def test_a_new_show_has_no_id(self):
        self.assertIsNone(Show(title="Preview").pk)


class SeedTests(TransactionTestCase):
    databases = {"default", "archive"}
    reset_sequences = True

    def test_the_seeded_show_can_be_archived(self):
        Show.objects.get(title="Opening night").delete()
        self.assertEqual(Show.objects.using("archive").create(title="Gone", seats=0).pk, 2)
        self.assertEqual(Show.objects.count(), 0)

    def test_the_seeded_show_is_back_for_the_next_test(self):
        self.assertEqual(Show.objects.create(title="Encore", seats=9).pk, 2)
        self.assertEqual(Show.objects.using("archive").get().title, "Opening night")


def test_a_live_server_sees_a_booking(live_server):
    book("Opening night")
    with build_opener(ProxyHandler({})).open(f"{live_server.url}/seats") as response:
        assert json.load(response) == {"Opening night": 0}


@pytest.mark.django_db
def test_every_backend_sells_the_same_seats(agree):
    agree([book("Opening night"), book("Opening night")])


@pytest.mark.django_db(transaction=True)
def test_the_last_seat_is_sold_once(interleave):
    sold = []
    interleave(*[lambda _: sold.append(book("Opening night"))] * 2)
    assert sorted(sold) == [False, True]

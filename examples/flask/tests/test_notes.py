"""No test cleans up after itself: `reset = true` does."""

import unittest

import pytest
from notes import app


@pytest.fixture(scope="session", autouse=True)
def welcome_note():
    app.test_client().post("/notes", json={"text": "Welcome"})


@pytest.mark.parametrize("text", ["Buy milk", "Grüße"])
def test_a_note_is_listed_after_the_earlier_ones(text):
    client = app.test_client()
    assert client.post("/notes", json={"text": text}).status_code == 201
    assert client.get("/notes").json == ["Welcome", text]


class ListingTests(unittest.TestCase):
    def setUp(self):
        self.client = app.test_client()
        self.client.post("/notes", json={"text": "From setUp"})

    def test_notes_are_listed_oldest_first(self):
        self.assertEqual(self.client.get("/notes").json, ["Welcome", "From setUp"])

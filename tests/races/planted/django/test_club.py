from club.models import Card, Member, Order, Receipt, Tag, tag
from django.test import TestCase


class ClubTests(TestCase):
    @classmethod
    def setUpTestData(cls):
        cls.ann = Member.objects.create(name="ann")

    def test_join(self):
        assert [self.client.post("/join", {"name": "bob"}).status_code for _ in "ab"] == [201, 409]

    async def test_card(self):
        await self.async_client.post(f"/card/{self.ann.pk}")
        assert await Card.objects.acount() == 1

    def test_pay(self):
        self.client.post(f"/pay/{Order.objects.create().pk}")
        assert Receipt.objects.count() == 1

    def test_earn(self):
        self.ann.earn(5)
        assert Member.objects.get().points == 5

    def test_tag(self):
        assert tag("new") == tag("new") == Tag.objects.get()

import pytest
from club import Card, Member, Order, Receipt, Tag, app, db, earn, tag


@pytest.fixture(autouse=True)
def client():
    with app.app_context():
        db.create_all()
        yield app.test_client()
        db.session.remove()
        db.drop_all()


def saved(row):
    db.session.add(row)
    db.session.commit()
    return row


def test_join(client):
    assert [client.post("/join", data={"name": "bob"}).status_code for _ in "ab"] == [201, 409]


def test_card(client):
    client.post("/card/1")
    assert Card.query.count() == 1


def test_pay(client):
    client.post(f"/pay/{saved(Order()).id}")
    assert Receipt.query.count() == 1


def test_earn():
    ann = saved(Member(name="ann"))
    earn(ann, 5)
    assert ann.points == 5


def test_tag():
    tag("new")
    tag("new")
    assert Tag.query.count() == 1

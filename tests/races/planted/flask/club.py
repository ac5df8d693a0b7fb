import os
from contextlib import suppress

from flask import Flask, request
from flask_sqlalchemy import SQLAlchemy
from sqlalchemy.exc import IntegrityError

FIXED = bool(os.environ.get("FIXED"))
app = Flask(__name__)
app.config["SQLALCHEMY_DATABASE_URI"] = os.environ["DATABASE_URL"]
db = SQLAlchemy(app)


class Member(db.Model):
    id = db.Column(db.Integer, primary_key=True)
    name = db.Column(db.String(40), unique=FIXED)
    points = db.Column(db.Integer, default=0)


class Tag(db.Model):
    id = db.Column(db.Integer, primary_key=True)
    name = db.Column(db.String(40), unique=FIXED)


class Card(db.Model):
    member = db.Column(db.Integer, primary_key=True, autoincrement=False)


class Order(db.Model):
    id = db.Column(db.Integer, primary_key=True)
    is_paid = db.Column(db.Boolean, default=False)


class Receipt(db.Model):
    id = db.Column(db.Integer, primary_key=True)


def join_or_refuse(name):
    if Member.query.filter_by(name=name).first():
        return 409
    try:
        db.session.add(Member(name=name))
        db.session.commit()
    except IntegrityError:
        return 409
    return 201


@app.post("/join")
def join():
    return "", join_or_refuse(request.form["name"])


@app.post("/card/<int:member>")
def issue_card(member):
    if not db.session.get(Card, member):
        with suppress(IntegrityError if FIXED else ()):
            db.session.add(Card(member=member))
            db.session.commit()
    return ""


@app.post("/pay/<int:order>")
def pay(order):
    if Order.query.filter_by(id=order, is_paid=False).update({"is_paid": True}):
        if not FIXED:
            db.session.commit()
        db.session.add(Receipt())
        db.session.commit()
    return ""


def earn(member, points):
    member.points = (Member.points if FIXED else member.points) + points
    db.session.commit()


def tag(name):
    if not Tag.query.filter_by(name=name).first():
        with suppress(IntegrityError), db.session.begin_nested():
            db.session.add(Tag(name=name))

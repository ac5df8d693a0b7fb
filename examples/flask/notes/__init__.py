"""An application that reads its database's address once, as it is imported."""

import os

from flask import Flask, request
from flask_sqlalchemy import SQLAlchemy

app = Flask(__name__)
app.config["SQLALCHEMY_DATABASE_URI"] = os.environ["DATABASE_URL"]
db = SQLAlchemy(app)


class Note(db.Model):
    id = db.Column(db.Integer, primary_key=True)
    text = db.Column(db.String(200), nullable=False)


@app.post("/notes")
def add_note():
    db.session.add(Note(text=request.json["text"]))
    db.session.commit()
    return "", 201


@app.get("/notes")
def list_notes():
    return list(db.session.scalars(db.select(Note.text).order_by(Note.id)))

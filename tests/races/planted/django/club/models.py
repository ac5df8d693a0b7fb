import os
import threading

from django.db import models

FIXED = bool(os.environ.get("FIXED"))
_tagging = threading.Lock()


class Member(models.Model):
    name = models.CharField(max_length=40, unique=FIXED)
    points = models.IntegerField(default=0)
    joined = models.DateTimeField(auto_now=True)

    def earn(self, points):
        if FIXED:
            Member.objects.filter(pk=self.pk).update(points=models.F("points") + points)
            self.refresh_from_db()
        else:
            self.refresh_from_db()
            self.points += points
            self.save()


class Tag(models.Model):
    name = models.CharField(max_length=40, unique=FIXED)


class Card(models.Model):
    member = models.OneToOneField(Member, models.CASCADE)


class Order(models.Model):
    is_paid = models.BooleanField(default=False)


class Receipt(models.Model):
    order = models.ForeignKey(Order, models.CASCADE)


def tag(name):
    with _tagging:
        return Tag.objects.get_or_create(name=name)[0]

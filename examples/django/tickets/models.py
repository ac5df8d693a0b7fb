from django.db import models


class Show(models.Model):
    title = models.CharField(max_length=80, unique=True)
    seats = models.IntegerField()


def book(title):
    """Whether there was a seat left."""
    return Show.objects.filter(title=title, seats__gt=0).update(seats=models.F("seats") - 1) == 1

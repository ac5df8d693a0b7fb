from contextlib import nullcontext

from django.db import IntegrityError, transaction
from django.http import HttpResponse
from django.urls import path

from club.models import FIXED, Card, Member, Order, Receipt


def join(request):
    if Member.objects.filter(name=request.POST["name"]).exists():
        return HttpResponse(status=409)
    try:
        with transaction.atomic():
            Member.objects.create(name=request.POST["name"])
    except IntegrityError:
        return HttpResponse(status=409)
    return HttpResponse(status=201)


def issue_card(request, member):
    if FIXED:
        Card.objects.get_or_create(member_id=member)
    elif not Card.objects.filter(member=member).exists():
        Card.objects.create(member_id=member)
    return HttpResponse()


def pay(request, order):
    with transaction.atomic() if FIXED else nullcontext():
        if Order.objects.filter(pk=order, is_paid=False).update(is_paid=True):
            Receipt.objects.create(order_id=order)
    return HttpResponse()


urlpatterns = [
    path("join", join),
    path("card/<int:member>", issue_card),
    path("pay/<int:order>", pay),
]

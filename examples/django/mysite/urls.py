from django.http import JsonResponse
from django.urls import path
from tickets.models import Show


def seats(request):
    return JsonResponse(dict(Show.objects.values_list("title", "seats")))


urlpatterns = [path("seats", seats)]

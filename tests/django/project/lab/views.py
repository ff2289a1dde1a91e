from django.db import transaction
from django.http import HttpResponse
from django.urls import path

from lab import jobs


def enqueue(request, text):
    jobs.write.enqueue(text)
    if text == "fail":
        raise jobs.Broken
    return HttpResponse()


@transaction.non_atomic_requests
async def enqueue_async(request, text):
    return HttpResponse((await jobs.write_async.aenqueue(text)).id)


urlpatterns = [path("sync/<text>", enqueue), path("async/<text>", enqueue_async)]

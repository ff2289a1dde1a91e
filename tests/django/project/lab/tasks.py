"""Tasks that need no `django.tasks`, and so work on Django 5.2."""

from django.db import connection, transaction

import actors
from lab.models import Note


def write(text):
    with transaction.atomic():  # a read and then a write, which SQLite is touchy about
        Note.objects.count()
        return Note.objects.create(text=text).text


async def write_async(text):
    return (await Note.objects.acreate(text=text)).text


@actors.task(process=True)
def write_in_process(text):
    return write(text)


def write_weekly(ctx):
    ctx.step(write, "first")
    ctx.sleep("14d")
    ctx.step(write_async, "second")
    return ctx.call(write, "third")


def server_process():
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_backend_pid()")
        return cursor.fetchone()[0]


@actors.task(schedule=actors.DailyAt("03:00"))
def nightly():
    write("nightly")

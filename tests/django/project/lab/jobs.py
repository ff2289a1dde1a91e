"""Tasks of `django.tasks`."""

import asyncio
from contextvars import ContextVar

from django.tasks import task

import actors
from actors import Limit, Retry
from lab.models import Note


class Broken(Exception):
    pass


@task
def write(text):
    return Note.objects.create(text=text).text


@task
async def write_async(text):
    return (await Note.objects.acreate(text=text)).text


@task
@actors.task(process=True)
def write_in_process(text):
    return Note.objects.create(text=text).text


@task
def echo(first=None, ctx=None, *args, **kwargs):
    return first, ctx, args, kwargs


@task
def positional(a, /, **kwargs):
    return a, kwargs


@task(queue_name="mail", priority=5)
def urgent():
    pass


@task(takes_context=True)
@actors.task(retry=Retry(2, delay="1m", on=Broken))
def flaky(context, failures):
    if context.attempt <= failures:
        raise Broken(f"attempt {context.attempt}")
    return context.task_result.id, context.task_result.status, len(context.task_result.errors)


@task(takes_context=True)
def look_at_itself(context):
    stored = look_at_itself.get_result(context.task_result.id)
    return stored.status, stored.worker_ids == context.task_result.worker_ids, stored.attempts


@task
async def fail_async():
    raise ValueError("two\nlines")


@task
@actors.task(timeout=0.2)
async def hang():
    await asyncio.Event().wait()


@task
@actors.task(retry=3)
def unstorable():
    return object()


@task
@actors.task(limit=Limit("tenant", rate="1/h", per="tenant"))
def limited(tenant):
    pass


def undecorated():
    pass


misnamed = task(undecorated)


request_id = ContextVar("request_id", default=None)


@task
def see_request():
    return request_id.get()

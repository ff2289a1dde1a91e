"""A decorated task is called as its wrapper is, which need not be as the function inside."""

import functools

import pytest

from actors import Once, Task, open_scheduler


def supplying_first(function):
    @functools.wraps(function)
    async def wrapper(*args, **kwargs):
        return await function("db", *args, **kwargs)

    return wrapper


def supplying_by_name(function):
    @functools.wraps(function)
    async def wrapper(*args, **kwargs):
        return await function(*args, db=kwargs.pop("url", "db"), **kwargs)

    return wrapper


def taking_more(function):
    @functools.wraps(function)
    async def wrapper(url, **kwargs):
        return await function(url, **kwargs)

    return wrapper


def taking_others(function):
    @functools.wraps(function)
    async def wrapper(ctx, number):
        return await function(ctx.task_id, number)

    return wrapper


def passing_on(function):
    @functools.wraps(function)
    async def wrapper(*args, **kwargs):
        return await function(*args, **kwargs)

    return wrapper


async def query(db, n):
    return f"{db} {n}"


class Query(Task):
    @supplying_by_name
    async def run(self, ctx, db):
        return f"{db} 1"


@pytest.mark.parametrize(
    ("wrapped", "data"),
    [
        (supplying_first(query), {"n": 1}),
        (passing_on(supplying_first(query)), {"n": 1}),
        (functools.partial(supplying_first(query), n=1), {}),
        (supplying_by_name(query), {"n": 1, "url": "db"}),
        (taking_more(query), {"url": "db", "n": 1}),
        (taking_others(query), {"number": 1}),
        (Query, {}),
    ],
)
async def test_it_is_called_as_the_wrapper_is(wrapped, data):
    async with open_scheduler() as scheduler:
        await scheduler.add(wrapped, Once(), id="db", data=data, keep_result=True)
        assert await scheduler.result("db") == "db 1"


async def test_what_is_known_not_to_fit_is_still_refused():
    async with open_scheduler() as scheduler:
        with pytest.raises(TypeError, match="needs 'db'"):
            await scheduler.add(passing_on(query), Once(), data={"n": 1})
        with pytest.raises(TypeError, match="needs 'url'"):
            await scheduler.add(taking_more(query), Once(), data={"n": 1})
        with pytest.raises(TypeError, match="pass the others by name"):
            await scheduler.submit(supplying_first(query), 1)

"""The routes that edit and add tasks. None of them takes the name of any code."""

import functools
from typing import Any, NoReturn

import attrs
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from actors import OnDemand, Retry, Schedule, TaskInfo
from actors._formats.edits import SCHEDULE_KEYS, read_edits
from actors._formats.options import option_value
from actors.web._access import Access
from actors.web._changes import Changes
from actors.web._console import Console
from actors.web._data_edits import data_edits
from actors.web._errors import as_bad_input
from actors.web._json import Document, Json
from actors.web._parameters import body, parameters, required, subject

CODE_KEYS = frozenset(
    ["task", "command", "shell", "env", "env_file", "cwd", "stdin", "ok_codes", "on_give_up"]
)
BASED_ON = "data_was"
TIMES_SHOWN = 5


class Editing:
    def __init__(self, console: Console, access: Access, changes: Changes) -> None:
        self._source = console.source
        self._access = access
        self._changes = changes

    async def edit(self, request: Request) -> Response:
        self._access.require_editable()
        id, keys = subject(request), await body(request)
        if not keys:
            raise ValueError('name what to change, such as {"cron": "0 3 * * *"}')
        names = ", ".join(key for key in keys if key != BASED_ON)
        schedule, options = _read(keys, await self._source.get(id))
        with as_bad_input():
            await self._source.edit(id, schedule, **options)
        return self._changes.made(request, f"edit {names} of {id!r}")

    async def add(self, request: Request) -> Response:
        self._access.require_editable()
        parameters(request)
        keys = await body(request)
        _refuse_code(keys)
        id, like = required(keys, "id"), required(keys, "like")
        schedule, options = _read(keys, await self._source.get(like))
        with as_bad_input():
            if not await self._source.add_like(like, id, schedule, **options):
                raise HTTPException(409, f"there is a task {id!r} already")
        return self._changes.made(request, f"add {id!r} like {like!r}", 201, id=id)

    async def preview(self, request: Request) -> Response:
        parameters(request)
        keys = await body(request, ("id", *SCHEDULE_KEYS))
        id = required(keys, "id") if "id" in keys else None
        current = OnDemand() if id is None else (await self._source.get(id)).schedule
        schedule, _ = read_edits(keys, current, _option)
        if schedule is None:
            raise ValueError('give a schedule, such as {"cron": "0 3 * * *"}')
        times = await self._source.preview(schedule, TIMES_SHOWN, id or "it")
        return Json({"schedule": schedule, "next_times": times})


def _read(keys: Document, task: TaskInfo) -> tuple[Schedule | None, dict[str, Any]]:
    _refuse_code(keys)
    based_on = keys.pop(BASED_ON, None)
    data = None if keys.get("data") is None else keys.pop("data")
    schedule, options = read_edits(keys, task.schedule, _option)
    if data is not None:
        options |= data_edits(task.data, data, based_on)
    if (retry := options.get("retry")) is not None:  # it keeps the errors that it is retried on
        policy = retry if isinstance(retry, Retry) else Retry(retry)
        options["retry"] = attrs.evolve(policy, on=task.retry.on)
    return schedule, options


def _refuse_code(keys: Document) -> None:
    if named := sorted(CODE_KEYS & keys.keys()):
        _no_code(named[0])
    if isinstance(retry := keys.get("retry"), dict) and "on" in retry:
        _no_code("retry.on")


def _no_code(key: str) -> NoReturn:
    raise ValueError(f"{key}: no route names code, or how it is run; that is for the task's file")


_option = functools.partial(option_value, _no_code)

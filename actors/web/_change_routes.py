"""The routes that change something. None of them accepts the name of any code."""

import contextlib
import functools
import logging
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

import anyio
import attrs
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from actors import OnDemand, Overlap, Retry, Schedule, TaskInfo, UnknownTask
from actors._formats.edits import SCHEDULE_KEYS, read_edits, whole_days, zone_of
from actors._formats.options import option_value
from actors.web._access import Access
from actors.web._data_edits import changed_values, data_edits
from actors.web._documents import Document
from actors.web._feed import Feed
from actors.web._http import (
    FILTERS,
    Json,
    as_bad_input,
    body,
    filters,
    parameters,
    required,
    subject,
)
from actors.web._overview import Overview
from actors.web._queries import SharedQueries

TASK_ACTIONS = {
    "pause": (),
    "resume": (),
    "run-now": ("scheduled_for", "data"),
    "interrupt": ("run", "key"),
    "retry-now": ("key",),
    "clear-mail": ("count", "number"),
    "reset": (),
    "backfill": ("start", "end", "tz", "dry_run"),
    "post": ("message", "topic", "key"),
}
"""The actions on a task, each with the fields that its body may have."""

STOP_TIMEOUT, STOP_POLL = 1, 0.05
"""Seconds for which `interrupt` waits for the run to end, and between its checks."""

CODE_KEYS = frozenset(
    ["task", "command", "shell", "env", "env_file", "cwd", "stdin", "ok_codes", "on_give_up"]
)
BASED_ON = "data_was"
"""The field in which an edit sends the data that the editor was shown."""

TIMES_SHOWN = 5

logger = logging.getLogger("actors.web")


class ChangeRoutes:
    def __init__(
        self, queries: SharedQueries, access: Access, overview: Overview, feed: Feed
    ) -> None:
        self._source = queries.source
        self._access = access
        self._overview = overview
        self._feed = feed

    def _done(self, request: Request, what: str, status: int = 200, **answer: object) -> Response:
        """Log a change, have open pages show it, and answer. `what` must quote no secrets."""
        source = request.state.actors_visitor.source
        logger.info("%s, from %s", what, source, extra={"source": source})
        self._overview.expire()
        self._feed.publish(None)
        return Json({"ok": True, **answer}, status)

    # Steering

    async def task(self, request: Request) -> Response:
        if (action := request.path_params["action"]) not in TASK_ACTIONS:
            raise HTTPException(404, f"the actions are {', '.join(TASK_ACTIONS)}, not {action!r}")
        id, given = subject(request), await body(request, TASK_ACTIONS[action])
        with as_bad_input():
            answer = await self._perform(action, id, given)
        if given.get("dry_run"):
            return Json(answer)
        fields = f" with {', '.join(given)}" if given else ""
        return self._done(request, f"{action} {id!r}{fields}", **answer)

    async def group(self, request: Request) -> Response:
        actions = {"pause": self._source.pause_group, "resume": self._source.resume_group}
        if (action := request.path_params["action"]) not in actions:
            raise HTTPException(404, f"the actions are {', '.join(actions)}, not {action!r}")
        name = subject(request)
        await body(request, ())
        if action == "pause" and name not in await self._group_names():
            raise HTTPException(404, f"there is no group {name!r}")
        await actions[action](name)
        return self._done(request, f"{action} the group {name!r}")

    async def _group_names(self) -> set[str]:
        queues, known = await self._source.queues(), await self._source.groups()
        return {each.group for each in queues} | {each.name for each in known}

    async def remove(self, request: Request) -> Response:
        await body(request, ())
        task = await self._source.get(subject(request))
        if task.app is not None and task.status != "retired":
            raise HTTPException(
                409,
                f"{task.id!r} is declared by the app {task.app!r}, and would be back at its next "
                "start: pause it instead",
            )
        if not await self._source.cancel(task.id):
            raise UnknownTask(task.id)
        return self._done(request, f"remove {task.id!r}")

    async def retry_failing(self, request: Request) -> Response:
        return await self._for_all(request, self._source.retry_all, "retried", has_error=True)

    async def retry_all(self, request: Request) -> Response:
        return await self._for_all(request, self._source.retry_all, "retried")

    async def cancel_all(self, request: Request) -> Response:
        return await self._for_all(request, self._source.cancel_all, "cancelled")

    async def _for_all(
        self, request: Request, change: Callable[..., Awaitable[int]], done: str, **always: bool
    ) -> Response:
        # An empty filter is passed on so that it is refused. Dropping it would match more tasks.
        given = parameters(request, *FILTERS, "dry_run") | dict(request.query_params)
        await body(request, ())
        count = await change(**(wanted := filters(given) | always))
        if wanted.get("dry_run"):
            return Json({"count": count})
        return self._done(request, f"{done} {count} jobs of {given!r}", **{done: count})

    async def _perform(self, action: str, id: str, given: Document) -> Document:
        match action:
            case "pause":
                await self._source.pause(id)
            case "resume":
                await self._source.resume(id)
            case "run-now":
                return await self._run_now(id, given)
            case "interrupt" if given.get("run") is None:
                found = await self._source.interrupt(id, given.get("key"))
                return {"found": found} if given.get("key") else {}
            case "interrupt":
                return {"stopped": await self._interrupt(id, required(given.copy(), "run"))}
            case "retry-now":
                return {"retried": await self._source.retry_now(id, given.get("key"))}
            case "clear-mail":
                return {"dropped": await self._source.clear_mail(id, **given)}
            case "reset":
                self._access.require_editable()
                await self._source.reset(id)
            case "backfill":
                self._access.require_editable()
                return await self._backfill(id, given)
            case "post":
                self._access.require_editable()
                message, topic = given.get("message"), given.get("topic")
                return {"taken": await self._source.post(id, message, topic, given.get("key"))}
        return {}

    async def _run_now(self, id: str, given: Document) -> Document:
        if changed := any(value is not None for value in given.values()):
            self._access.require_editable()
        task = await self._source.get(id)
        if given.get("data") is not None:
            given["data"] = changed_values(task.data, given["data"])
        # If a job is waiting for a retry, retry that one now: a new job would be skipped, or would
        # wait behind it.
        retryable = next((job for job in task.jobs if job.can_retry), None)
        if changed or task.overlap is Overlap.ALLOW:
            retryable = None
        if retryable and await self._source.retry_now(id, retryable.key):
            answer: Document = {"key": retryable.key, "retried": True}
        else:
            answer = {"key": await self._source.run_now(id, **given)}
        note = await self._why_not_now(task, skipped=answer["key"] is None)
        return answer | ({"note": note} if note else {})

    async def _why_not_now(self, before: TaskInfo, *, skipped: bool) -> str | None:
        """Return the reason why the requested run has not started at once, if there is one."""
        if skipped:
            state = "running" if before.started_at else "waiting to run"
            return f"it was skipped, since the task is {state} already, and its overlap is 'skip'"
        if before.started_at and before.overlap is not Overlap.ALLOW:
            return "it waits for the run that is under way"
        with contextlib.suppress(UnknownTask):
            reason = (await self._source.get(before.id)).waiting_for or ""
            if reason.startswith(("a node", "a live node", "the limit")):
                return f"it waits for {reason}"
        return None

    async def _interrupt(self, id: str, run: str) -> bool:
        """Return whether the run has ended in time. A run in a thread can only be asked to stop."""
        key, _, attempt = run.rpartition("/")
        is_named = key and attempt.isdecimal()
        if not (is_named and await self._source.interrupt(id, key, attempt=int(attempt))):
            raise HTTPException(409, "that run has ended already, so nothing was interrupted")
        with anyio.move_on_after(STOP_TIMEOUT) as waiting, contextlib.suppress(UnknownTask):
            while any(job.stopping for job in await self._source.jobs(id, key=key)):
                await anyio.sleep(STOP_POLL)
        return not waiting.cancelled_caught

    async def _backfill(self, id: str, given: Document) -> Document:
        """A date means that whole day, in the schedule's zone or else in the body's `tz`."""
        zone = zone_of((await self._source.get(id)).schedule) or given.get("tz")
        start, end = (required(given.copy(), name) for name in ("start", "end"))
        first, last = whole_days(start, end, zone)
        if first > (now := self._source.now()):
            raise ValueError(
                "that is in the future, and would run now: its schedule will come to it"
            )
        if given.get("dry_run"):
            times = await self._source.times_between(id, first, min(last, now))
            return {"count": len(times), "times": times[:1] + times[1:][-1:]}
        return {"keys": await self._source.backfill(id, first, min(last, now))}

    # Editing and adding

    async def edit(self, request: Request) -> Response:
        self._access.require_editable()
        id, keys = subject(request), await body(request)
        if not keys:
            raise ValueError('name what to change, such as {"cron": "0 3 * * *"}')
        names = ", ".join(key for key in keys if key != BASED_ON)
        schedule, options = _read_edits(keys, await self._source.get(id))
        with as_bad_input():
            await self._source.edit(id, schedule, **options)
        return self._done(request, f"edit {names} of {id!r}")

    async def add(self, request: Request) -> Response:
        self._access.require_editable()
        parameters(request)
        keys = await body(request)
        _refuse_code(keys)
        id, like = required(keys, "id"), required(keys, "like")
        schedule, options = _read_edits(keys, await self._source.get(like))
        with as_bad_input():
            if not await self._source.add_like(like, id, schedule, **options):
                raise HTTPException(409, f"there is a task {id!r} already")
        return self._done(request, f"add {id!r} like {like!r}", 201, id=id)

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


def _read_edits(keys: Document, task: TaskInfo) -> tuple[Schedule | None, dict[str, Any]]:
    _refuse_code(keys)
    based_on = keys.pop(BASED_ON, None)
    data = None if keys.get("data") is None else keys.pop("data")
    schedule, options = read_edits(keys, task.schedule, _option)
    if data is not None:
        options |= data_edits(task.data, data, based_on)
    # An edit cannot name exception classes, so the new policy keeps those of the old.
    if (retry := options.get("retry")) is not None:
        policy = retry if isinstance(retry, Retry) else Retry(retry)
        options["retry"] = attrs.evolve(policy, on=task.retry.on)
    return schedule, options


def _refuse_code(keys: Document) -> None:
    if named := sorted(CODE_KEYS & keys.keys()):
        _reject_code_key(named[0])
    if isinstance(retry := keys.get("retry"), dict) and "on" in retry:
        _reject_code_key("retry.on")


def _reject_code_key(key: str) -> NoReturn:
    raise ValueError(f"{key}: no route names code, or how it is run; that is for the task's file")


_option = functools.partial(option_value, _reject_code_key)

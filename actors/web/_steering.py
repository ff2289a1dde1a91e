"""The routes that pause, start, end and remove what is there."""

import contextlib
from collections.abc import Awaitable, Callable

import anyio
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from actors import Overlap, TaskInfo, UnknownTask
from actors._formats.edits import whole_days, zone_of
from actors.web._access import Access
from actors.web._changes import Changes
from actors.web._console import Console
from actors.web._data_edits import changed_values
from actors.web._errors import as_bad_input
from actors.web._json import Document, Json
from actors.web._parameters import FILTERS, body, filters, parameters, required, subject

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
"""Each with the fields that it takes."""

STOP_TIMEOUT, STOP_POLL = 1, 0.05


class Steering:
    def __init__(self, console: Console, access: Access, changes: Changes) -> None:
        self._source = console.source
        self._access = access
        self._changes = changes

    async def task(self, request: Request) -> Response:
        if (action := request.path_params["action"]) not in TASK_ACTIONS:
            raise HTTPException(404, f"the actions are {', '.join(TASK_ACTIONS)}, not {action!r}")
        id, given = subject(request), await body(request, TASK_ACTIONS[action])
        with as_bad_input():
            answer = await self._act(action, id, given)
        if given.get("dry_run"):
            return Json(answer)
        fields = f" with {', '.join(given)}" if given else ""
        return self._changes.made(request, f"{action} {id!r}{fields}", **answer)

    async def group(self, request: Request) -> Response:
        actions = {"pause": self._source.pause_group, "resume": self._source.resume_group}
        if (action := request.path_params["action"]) not in actions:
            raise HTTPException(404, f"the actions are {', '.join(actions)}, not {action!r}")
        name = subject(request)
        await body(request, ())
        if action == "pause" and name not in await self._group_names():
            raise HTTPException(404, f"there is no group {name!r}")
        await actions[action](name)
        return self._changes.made(request, f"{action} the group {name!r}")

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
        return self._changes.made(request, f"remove {task.id!r}")

    async def retry_failing(self, request: Request) -> Response:
        return await self._for_all(request, self._source.retry_all, "retried", has_error=True)

    async def retry_all(self, request: Request) -> Response:
        return await self._for_all(request, self._source.retry_all, "retried")

    async def cancel_all(self, request: Request) -> Response:
        return await self._for_all(request, self._source.cancel_all, "cancelled")

    async def _for_all(
        self, request: Request, change: Callable[..., Awaitable[int]], done: str, **always: bool
    ) -> Response:
        # An empty filter is passed on, to be refused.
        given = parameters(request, *FILTERS, "dry_run") | dict(request.query_params)
        await body(request, ())
        count = await change(**(wanted := filters(given) | always))
        if wanted.get("dry_run"):
            return Json({"count": count})
        return self._changes.made(request, f"{done} {count} jobs of {given!r}", **{done: count})

    async def _act(self, action: str, id: str, given: Document) -> Document:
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
        # Another job would be skipped, or wait behind this one.
        in_the_way = next((job for job in task.jobs if job.can_retry), None)
        if changed or task.overlap is Overlap.ALLOW:
            in_the_way = None
        if in_the_way and await self._source.retry_now(id, in_the_way.key):
            answer: Document = {"key": in_the_way.key, "retried": True}
        else:
            answer = {"key": await self._source.run_now(id, **given)}
        note = await self._why_not_now(task, skipped=answer["key"] is None)
        return answer | ({"note": note} if note else {})

    async def _why_not_now(self, before: TaskInfo, *, skipped: bool) -> str | None:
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
        """Return whether the run has ended. A thread can only be asked to."""
        key, _, attempt = run.rpartition("/")
        is_named = key and attempt.isdecimal()
        if not (is_named and await self._source.interrupt(id, key, attempt=int(attempt))):
            raise HTTPException(409, "that run has ended already, so nothing was interrupted")
        with anyio.move_on_after(STOP_TIMEOUT) as waiting, contextlib.suppress(UnknownTask):
            while any(job.stopping for job in await self._source.jobs(id, key=key)):
                await anyio.sleep(STOP_POLL)
        return not waiting.cancelled_caught

    async def _backfill(self, id: str, given: Document) -> Document:
        """A date is that whole day, in the schedule's zone or else in `tz`."""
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

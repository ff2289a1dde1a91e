"""The routes that tell of the scheduler, and those that steer it."""

import contextlib
from collections.abc import Awaitable, Callable, Iterable, Mapping

import trio
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from actors import ActorsError, Scheduler, TaskInfo, TreeNode, UnknownTask
from actors.web import _documents as documents
from actors.web._event_response import EventResponse
from actors.web._feed import Feed, Pulse, Subscriber
from actors.web._json import Json, fields
from actors.web._metrics import MAX_LABELLED_TASKS, Metrics
from actors.web._outcomes import LastOutcomes
from actors.web._overview import Overview
from actors.web._parameters import flag, limit, parameters, subject
from actors.web._shared_answer import SharedAnswer

Actions = Mapping[str, Callable[[str], Awaitable[object]]]

CHILDREN_SHOWN = 50
SCRAPE_PATIENCE = 2


class Api:
    def __init__(self, scheduler: Scheduler, feed: Feed, metrics: Metrics) -> None:
        self._scheduler = scheduler
        self._feed = feed
        self._metrics = metrics
        self._overview = Overview(scheduler)
        self._outcomes = LastOutcomes(scheduler)
        self._health = SharedAnswer(scheduler.health, rest=1)
        self._tree = SharedAnswer(self._read_tree, rest=50)
        self._task_actions: Actions = {
            "pause": scheduler.pause,
            "resume": scheduler.resume,
            "run-now": scheduler.run_now,
            "interrupt": scheduler.interrupt,
        }
        self._group_actions: Actions = {
            "pause": scheduler.pause_group,
            "resume": scheduler.resume_group,
        }

    # Looking

    async def tasks(self, request: Request) -> Response:
        given = parameters(request, "search", "status", "group", "failing", "limit", "cursor")
        size, failing = limit(given.pop("limit", None)), flag(given.pop("failing", None), "failing")
        page = await self._scheduler.tasks(limit=size, failing=failing, declared=False, **given)
        items = [
            documents.task(task) | {"outcomes": await self._outcomes.of(task)} for task in page
        ]
        return _page(items, page.next)

    async def task(self, request: Request) -> Response:
        id = subject(request)
        try:
            info = await self._scheduler.get(id)
        except UnknownTask:
            if "/" in id and id.rpartition("/")[2] in self._task_actions:
                await self._scheduler.get(id.rpartition("/")[0])
                raise HTTPException(405, "a change needs POST", {"Allow": "POST"}) from None
            raise
        return Json(
            documents.whole_task(info) | {"next_times": await self._scheduler.next_times(id)}
        )

    async def runs(self, request: Request) -> Response:
        given = parameters(request, "task_id", "outcome", "since", "limit", "cursor")
        id, size = given.pop("task_id", None), limit(given.pop("limit", None))
        page = await self._scheduler.history(id, size, dropped=False, **given)
        return _page(map(documents.run, page), page.next)

    async def nodes(self, request: Request) -> Response:
        parameters(request)
        return _page(await self._scheduler.nodes())

    async def groups(self, request: Request) -> Response:
        parameters(request)
        groups, in_use = await self._scheduler.groups(), self._scheduler.load().in_use_by_group
        return _page(fields(each) | {"in_use": in_use.get(each.name, 0)} for each in groups)

    async def tree(self, request: Request) -> Response:
        parameters(request)
        return Json(await self._tree.get())

    async def overview(self, request: Request) -> Response:
        return Json(await self._overview.read(parameters(request, "range").get("range")))

    async def status(self, request: Request) -> Response:
        parameters(request)
        scheduler, fault = self._scheduler, await self._fault()
        return Json(fields(scheduler.load()) | {"now": scheduler.now(), "fault": fault})

    async def events(self, request: Request) -> Response:
        given = parameters(request, "task_id", "pulse")
        if request.method == "HEAD":
            return Response(media_type=EventResponse.media_type)
        if flag(given.get("pulse"), "pulse"):
            return EventResponse(self._feed, Pulse())
        node = self._scheduler.load().node
        return EventResponse(self._feed, Subscriber(node, given.get("task_id")))

    async def metrics(self, request: Request) -> Response:
        stats, declared = None, list[TaskInfo]()
        # The node's own figures matter most when the store is down.
        with trio.move_on_after(SCRAPE_PATIENCE), contextlib.suppress(ActorsError):
            stats = await self._overview.stats.get()
            declared = await self._scheduler.tasks(declared=True, limit=MAX_LABELLED_TASKS)
            for group in await self._scheduler.groups():
                self._metrics.expect(group.name)
        load, tree = self._scheduler.load(), self._scheduler.tree(limit=0)
        return Response(
            self._metrics.render(load, tree, stats, declared), media_type=CONTENT_TYPE_LATEST
        )

    async def health(self, request: Request) -> Response:
        fault = await self._fault()
        return Json({"ok": False, "error": fault}, 503) if fault else Json({"ok": True})

    async def _fault(self) -> str | None:
        fault = await self._health.get()
        return fault and documents.text(fault)

    async def _read_tree(self) -> TreeNode:
        # The blocking handle waits for the store without holding up the loop.
        tree = self._scheduler.blocking.tree
        return await trio.to_thread.run_sync(tree, CHILDREN_SHOWN, abandon_on_cancel=True)

    # Steering

    async def steer_task(self, request: Request) -> Response:
        return await self._steer(request, self._task_actions)

    async def steer_group(self, request: Request) -> Response:
        return await self._steer(request, self._group_actions)

    async def remove(self, request: Request) -> Response:
        task = await self._scheduler.get(subject(request))
        if task.app is not None and task.status != "retired":
            raise HTTPException(
                409,
                f"{task.id!r} is declared by the app {task.app!r}, and would be back at its next "
                "start: pause it instead",
            )
        if not await self._scheduler.cancel(task.id):
            raise UnknownTask(task.id)
        return self._changed()

    async def _steer(self, request: Request, actions: Actions) -> Response:
        if (action := request.path_params["action"]) not in actions:
            raise HTTPException(404, f"the actions are {', '.join(actions)}, not {action!r}")
        await actions[action](subject(request))
        return self._changed()

    def _changed(self) -> Response:
        self._overview.expire()
        self._feed.publish(None)
        return Json({"ok": True})


def _page(items: Iterable[object], next: str | None = None) -> Response:
    return Json({"items": list(items), "next": next})

"""The routes that report on the whole system: groups, limits, nodes, events and health."""

import contextlib
from collections import Counter

import anyio
import attrs
from prometheus_client import CONTENT_TYPE_LATEST, Metric
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from actors import ActorsError, GroupInfo, Load, NodeInfo, Status
from actors._formats.as_json import fields
from actors.web import _documents as documents
from actors.web._access import is_reader
from actors.web._documents import Document, problem_without_commands
from actors.web._feed import EventResponse, Feed, Pulse, Subscriber
from actors.web._http import Json, flag, listing, parameters
from actors.web._metrics import MAX_LABELLED_TASKS, Metrics, of_queues, of_statuses, of_tasks
from actors.web._overview import Overview
from actors.web._queries import SharedQueries
from actors.web._shared_answer import SharedAnswer

STORE_TIMEOUT = 2
"""Seconds that `status` and `metrics` wait for the store, so that they answer while it is down."""

_NO_LOAD: Document = dict.fromkeys(attrs.fields_dict(Load)) | {"in_use_by_group": {}}


class SystemRoutes:
    def __init__(
        self,
        queries: SharedQueries,
        overview: Overview,
        feed: Feed,
        metrics: Metrics,
        editable: bool,
    ) -> None:
        self._queries = queries
        self._scheduler = queries.scheduler
        self._overview = overview
        self._feed = feed
        self._metrics = metrics
        self._editable = editable
        self._health = SharedAnswer(queries.fault, rest=1)
        self._limits = SharedAnswer(queries.source.limits, rest=20)
        self._tree = SharedAnswer(queries.tree, rest=50)

    async def nodes(self, request: Request) -> Response:
        dead = flag(parameters(request, "dead").get("dead"), "dead")

        return listing(
            fields(node) | {"problems": _problems(node, request)}
            for node in await self._queries.source.nodes()
            if dead or node.state != "dead"
        )

    async def groups(self, request: Request) -> Response:
        parameters(request)
        queries = self._queries
        known = {group.name: group for group in await queries.groups.get()}
        queues = {queue.group: queue for queue in await queries.queues.get()}
        stuck, load = await queries.stuck.get(), await queries.load.get()
        suspended = Counter(task.group for task in stuck if task.status is Status.SUSPENDED)
        return listing(
            fields(known.get(name) or GroupInfo(name, False))
            | {"in_use": load and load.in_use_by_group.get(name, 0), "suspended": suspended[name]}
            | {"queue": queues.get(name)}
            for name in sorted(known | queues)
        )

    async def limits(self, request: Request) -> Response:
        parameters(request)
        uses = await self._limits.get()
        return listing(
            fields(use) | {"value": use.value and documents.text(use.value)} for use in uses
        )

    async def queues(self, request: Request) -> Response:
        parameters(request)
        return listing(map(fields, await self._queries.queues.get()))

    async def tree(self, request: Request) -> Response:
        parameters(request)
        if (tree := await self._tree.get()) is None:
            raise HTTPException(404, "this process runs no scheduler, and so has no tree")
        return Json(tree)

    async def overview(self, request: Request) -> Response:
        return Json(await self._overview.read(parameters(request, "range").get("range", "1h")))

    async def status(self, request: Request) -> Response:
        parameters(request)
        fault, nodes = await self._fault(), []
        with anyio.move_on_after(STORE_TIMEOUT), contextlib.suppress(ActorsError):
            nodes = [] if fault else await self._queries.source.nodes()
        live = [node for node in nodes if node.state != "dead"]
        return Json(
            {
                **(fields(load) if (load := await self._queries.load.get()) else _NO_LOAD),
                "now": self._queries.source.now(),
                "fault": fault,
                "role": request.state.actors_visitor.role,
                "editable": self._editable,
                "problems": [
                    {"node": n.name, "text": t} for n in live for t in _problems(n, request)
                ],
            }
        )

    async def events(self, request: Request) -> Response:
        given = parameters(request, "task_id", "pulse")
        if request.method == "HEAD":
            return Response(media_type=EventResponse.media_type)
        if flag(given.get("pulse"), "pulse"):
            return EventResponse(self._feed, Pulse())
        return EventResponse(self._feed, Subscriber(self._queries.node, given.get("task_id")))

    async def metrics(self, request: Request) -> Response:
        source, of_store = self._queries.source, list[Metric]()
        with anyio.move_on_after(STORE_TIMEOUT), contextlib.suppress(ActorsError):
            of_store += of_queues(await self._queries.queues.get())
            of_store += of_statuses(await self._queries.stats.get())
            of_store += of_tasks(await source.tasks(declared=True, limit=MAX_LABELLED_TASKS))
            for group in await self._queries.groups.get():
                self._metrics.expect(group.name)
        rendered = await self._metrics.render(
            self._scheduler, await self._queries.load.get(), of_store
        )
        return Response(rendered, media_type=CONTENT_TYPE_LATEST)

    async def health(self, request: Request) -> Response:
        fault = await self._fault()
        return Json({"ok": False, "error": fault}, 503) if fault else Json({"ok": True})

    async def _fault(self) -> str | None:
        fault = await self._health.get()
        return fault and documents.text(fault)


def _problems(node: NodeInfo, request: Request) -> list[str]:
    shown = problem_without_commands if is_reader(request) else str
    return [documents.text(shown(text)) for text in node.problems]

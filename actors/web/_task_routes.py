"""The routes that report on tasks, their jobs and their runs."""

import attrs
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from actors import TaskInfo, UnknownTask
from actors._formats.as_json import fields
from actors._formats.edits import zone_of
from actors._formats.schedules import keys_of
from actors.web import _documents as documents
from actors.web._access import is_reader
from actors.web._change_routes import TASK_ACTIONS
from actors.web._documents import Document, without_commands
from actors.web._http import FILTERS, Json, filters, flag, limit, listing, parameters, subject
from actors.web._queries import LastOutcomes, SharedQueries, last_error

STEPS_SHOWN = 200


class TaskRoutes:
    def __init__(self, queries: SharedQueries) -> None:
        self._queries = queries
        self._source = queries.source
        self._outcomes = LastOutcomes(queries.source)

    async def tasks(self, request: Request) -> Response:
        given = parameters(request, *FILTERS, "attention", "overdue", "limit", "cursor", "state")
        size, with_state = limit(given.pop("limit", None)), flag(given.pop("state", None), "state")
        page = await self._queries.tasks(size, **filters(given, is_reader(request)))
        describe = documents.whole_task if with_state else documents.task
        items = [
            describe(_as_seen(info, request)) | {"outcomes": await self._outcomes.of(info)}
            for info in page
        ]
        return listing(items, page.next)

    async def task(self, request: Request) -> Response:
        """Answer for a task, or for a part of one such as `ID/output`.

        An id may contain slashes, so a path like that is tried first as a part and then as an id.
        """
        path: str = request.path_params["name"]
        id, _, part = path.rpartition("/")
        parts = {
            "output": self._output,
            "pipeline": self._pipeline,
            "jobs": self._jobs,
            "steps": self._steps,
            "mail": self._mail,
        }
        if id and part in parts and not _ends_escaped(request, part):
            try:
                return Json(await parts[part](request, id))
            except UnknownTask:
                if request.query_params:
                    raise
        try:
            return Json(await self._whole(request))
        except UnknownTask:
            if id and part in parts:
                raise UnknownTask(id) from None
            if id and part in TASK_ACTIONS:
                await self._source.get(id)
                raise HTTPException(405, "a change needs POST", {"Allow": "POST"}) from None
            raise

    async def runs(self, request: Request) -> Response:
        spans = ("since", "until", "due_since", "due_until")
        given = parameters(
            request, "task_id", "key", "outcome", *spans, "dropped", "limit", "cursor"
        )
        id, size = given.pop("task_id", None), limit(given.pop("limit", None))
        dropped = flag(given.pop("dropped", None), "dropped")
        page = await self._source.history(id, size, dropped=dropped, **given)
        return listing(map(documents.run, page), page.next)

    async def errors(self, request: Request) -> Response:
        if given := parameters(request, "since", "limit"):
            groups = await self._source.errors(given.get("since"), limit(given.get("limit")))
        else:
            groups = await self._queries.errors.get()
        return listing(documents.error_group(each, is_reader(request)) for each in groups)

    async def stats(self, request: Request) -> Response:
        given = filters(parameters(request, *FILTERS), is_reader(request))
        return Json(await self._source.stats(**given))

    async def actors(self, request: Request) -> Response:
        parameters(request)
        return listing(await self._source.actor_classes())

    async def _whole(self, request: Request) -> Document:
        info = _as_seen(await self._source.get(subject(request)), request)
        return {
            **documents.whole_task(info),
            "next_times": await self._source.next_times(info.id),
            "last_error": await last_error(self._source, info),
            "schedule_keys": keys_of(info.schedule),
            "tz": zone_of(info.schedule),
        }

    async def _output(self, request: Request, id: str) -> Document:
        id = subject(request, "key", in_path=id)
        output = await self._source.output(id, request.query_params.get("key") or None)
        return {"output": output and documents.text(output)}

    async def _jobs(self, request: Request, id: str) -> Document:
        id, given = subject(request, "key", "limit", "cursor", in_path=id), request.query_params
        page = await self._source.jobs(
            id, limit(given.get("limit")), key=given.get("key"), cursor=given.get("cursor")
        )
        return {"items": page, "next": page.next}

    async def _steps(self, request: Request, id: str) -> Document:
        id = subject(request, "key", in_path=id)
        steps = await self._source.steps(id, request.query_params.get("key") or None)
        shown = steps[-STEPS_SHOWN:]
        return {"items": list(map(documents.step, shown)), "earlier": len(steps) - len(shown)}

    async def _mail(self, request: Request, id: str) -> Document:
        id = subject(request, "limit", in_path=id)
        letters = await self._source.mail(id, limit(request.query_params.get("limit")))
        return {"items": list(map(documents.letter, letters))}

    async def _pipeline(self, request: Request, id: str) -> Document:
        id = subject(request, "since", "until", in_path=id)
        since, until = (request.query_params.get(name) or None for name in ("since", "until"))
        pipeline = await self._source.pipeline(id, since, until)
        steps = [
            attrs.evolve(step, error=step.error and documents.text(step.error))
            for step in pipeline.steps
        ]
        return fields(pipeline) | {"steps": steps}


def _as_seen(info: TaskInfo, request: Request) -> TaskInfo:
    return without_commands(info) if is_reader(request) else info


def _ends_escaped(request: Request, part: str) -> bool:
    """Return whether the last slash was sent as `%2F`, and so belongs to the id."""
    raw: bytes = request.scope.get("raw_path") or b""
    return raw.lower().endswith(f"%2f{part}".encode())

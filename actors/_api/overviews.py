"""The queries that look across tasks: at errors, queues, limits, actors and pipelines."""

import functools
from abc import ABC

from actors import _values as values
from actors._api.limits import MAX_SAMPLES, limits_in_use
from actors._api.pipelines import pipeline_of
from actors._api.queries import Queries, checked_id, optional_time
from actors._db.session import Session
from actors._engine import failures
from actors._engine.queries import TaskFilter, actor_classes, all_groups
from actors._engine.queues import queued_by_group
from actors._engine.views import read_groups
from actors._model.enums import Status
from actors._model.reports import ErrorGroup, LimitUse, Pipeline, QueueInfo, TaskInfo
from actors._model.times import ALWAYS, NEVER, micros
from actors._values import TICK, Instant

MAX_GROUPS = 1000

MAX_STUCK = 1000
"""How many tasks `stuck` looks at for each of its reasons."""


class Overviews(Queries, ABC):
    async def errors(self, since: Instant | None = None, limit: int = 100) -> list[ErrorGroup]:
        """What has failed, and has not been made up for. The largest groups come first."""
        start, now = optional_time(since, "since") or ALWAYS, micros(self._store.now())
        values.integer(limit, "limit", 1)
        return await self._read(lambda session: failures.error_groups(session, start, now, limit))

    async def stuck(self) -> list[TaskInfo]:
        """The tasks that are suspended, missing or overdue, or that have a `problem`, by id."""

        def query(session: Session) -> list[TaskInfo]:
            queries, some = self._queries(session), TaskFilter(limit=MAX_STUCK)
            kinds = [some._replace(status=each) for each in (*_STUCK, Status.RUNNING)]
            ids = {
                id for each in [*kinds, some._replace(watched=True)] for id in queries.find(each)
            }
            ids.update(failures.crashed_lately(session, MAX_STUCK))
            infos = self._describe(session, sorted(ids))
            return [each for each in infos if each.status in _STUCK or each.overdue or each.problem]

        return await self._read(query)

    async def actor_classes(self) -> list[str]:
        """The names of the classes that have addressed actors, as their ids begin with them."""
        return await self._read(actor_classes)

    async def queues(self) -> list[QueueInfo]:
        """That of each group with tasks, in the whole store."""

        def query(session: Session) -> list[QueueInfo]:
            now, groups = micros(self._store.now()), read_groups(session)
            queued, infos = queued_by_group(session, now), []
            for name in sorted({*queued, *all_groups(session, MAX_GROUPS)}):
                count, since = queued.get(name, (0, now))
                since = max(since, (name in groups and groups[name].resumed_at) or ALWAYS)
                infos.append(QueueInfo(name, count, max(now - since, 0) * TICK))
            return infos

        return await self._read(query)

    async def limits(self) -> list[LimitUse]:
        """How much of each limit is in use."""

        def query(session: Session) -> list[LimitUse]:
            queries, some = self._queries(session), TaskFilter(limit=MAX_SAMPLES)
            kinds = [some, some._replace(declared=True), some._replace(status=Status.RUNNING)]
            tasks = self._load_views(session, {id for each in kinds for id in queries.find(each)})
            known = [limit for task in tasks.values() for limit in task.definition.options.limit]
            return limits_in_use(session, known, self._store.now().timestamp())

        return await self._read(query)

    async def pipeline(
        self, id: str, since: Instant | None = None, until: Instant | None = None
    ) -> Pipeline:
        """The tasks that `After` connects with this one, with their jobs for one due time.

        That is the last time at which the pipeline has run, within the span if one is given.
        """
        span = optional_time(since, "since") or ALWAYS, optional_time(until, "until") or NEVER
        first = await self._view(checked_id(id))

        def query(session: Session) -> Pipeline:
            load = functools.partial(self._load_views, session)
            return pipeline_of(session, first, load, self._describer(session), span)

        return await self._read(query)


_STUCK = (Status.SUSPENDED, Status.MISSING)

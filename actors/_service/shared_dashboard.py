"""One dashboard and one set of metrics for all the workers of a service, old and new."""

import socket
from collections.abc import Callable, Iterable

import trio
from prometheus_client.core import Metric

from actors import Load, Scheduler
from actors._service.handover import Samples, Series, ToParent, Web
from actors.web import Dashboard
from actors.web._app import opened
from actors.web._metrics import Metrics
from actors.web._server import serve


class SharedDashboard(Metrics):
    """The plug-in that stands in for a `Dashboard` in a worker.

    The parent keeps the listening sockets open, so a request waits while no worker serves them.
    """

    __name__ = "Dashboard"
    _runs_on_trio = True

    def __init__(self, dashboard: Dashboard, parent: ToParent) -> None:
        super().__init__()
        self._dashboard = dashboard
        self._parent = parent
        if (web := parent.orders.web) is not None:
            dashboard._configure(*web)
        self._secrets = dashboard._secrets
        self._scheduler: Scheduler | None = None
        self._serving = trio.CancelScope()
        self._total: Samples = {}
        self._answered = trio.Event()
        self.handlers: dict[str, Callable[..., object]] = {
            "report": self._report,
            "samples": self._take_total,
        }

    async def __call__(self, scheduler: Scheduler, task_status: trio.TaskStatus[None]) -> None:
        self._scheduler = scheduler
        with opened(scheduler, self._dashboard._access, self) as app:
            try:
                listeners = await self._listeners() if self._parent.orders.slot == 0 else []
                task_status.started()
                if listeners and not self._serving.cancel_called:
                    with trio.CancelScope() as self._serving:
                        await serve(app, listeners)
                # Keep counting events, since a retired worker still has runs to finish.
                await trio.sleep_forever()
            finally:
                self._report()

    def stop_serving(self) -> None:
        self._serving.cancel()

    async def _listeners(self) -> list[trio.SocketListener]:
        """Return copies of the parent's sockets. The first worker opens them for the parent."""
        dashboard, kept = self._dashboard, self._parent.listeners
        if not kept:
            for listener in await dashboard._listen():
                kept.append(listener.socket.detach())
            web = Web(dashboard._port, dashboard._made_token)
            self._parent.send("listening", web, dashboard.url, descriptors=kept)
        copies = (socket.socket(fileno=socket.dup(each)) for each in kept)
        return [trio.SocketListener(trio.socket.from_stdlib_socket(each)) for each in copies]

    def _report(self) -> None:
        assert self._scheduler is not None
        load = self._scheduler._load_with(self._scheduler._waiting)
        samples: Samples = {}
        for metric in self.of_this_node(self._scheduler, load):
            for each in metric.samples:
                labels = tuple(each.labels.items())
                series = Series(metric.name, metric.documentation, metric.type, each.name, labels)
                samples[series] = each.value
        self._parent.send("samples", samples)

    def _take_total(self, total: Samples) -> None:
        self._total = total
        self._answered.set()
        self._answered = trio.Event()

    async def of_nodes(self, scheduler: Scheduler, load: Load) -> Iterable[Metric]:
        self._parent.send("scraped")
        await self._answered.wait()
        metrics: dict[str, Metric] = {}
        for (name, documentation, kind, sample, labels), value in self._total.items():
            metric = metrics.setdefault(name, Metric(name, documentation, kind))
            metric.add_sample(sample, dict(labels), value)
        return metrics.values()

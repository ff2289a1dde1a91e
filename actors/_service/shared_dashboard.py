"""One dashboard and one set of metrics for all the workers of a service, old and new."""

import socket
from collections.abc import Callable, Iterable

import trio
from prometheus_client.core import Metric

from actors import Load, Scheduler
from actors._service.handover import Figures, Web
from actors._service.to_parent import ToParent
from actors.web import Dashboard
from actors.web._app import opened
from actors.web._metrics import Metrics
from actors.web._server import serve


class SharedDashboard(Metrics):
    """A plug-in. The parent keeps the sockets, so a request waits while no worker serves them."""

    __name__ = "Dashboard"
    _runs_on_trio = True

    def __init__(self, dashboard: Dashboard, parent: ToParent) -> None:
        super().__init__()
        self._dashboard = dashboard
        self._parent = parent
        if (web := parent.orders.web) is not None:
            dashboard._continue(*web)
        self._secrets = dashboard._secrets
        self._scheduler: Scheduler | None = None
        self._serving = trio.CancelScope()
        self._total: Figures = {}
        self._answered = trio.Event()
        self.handlers: dict[str, Callable[..., object]] = {
            "report": self._report,
            "figures": self._take_total,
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
                await trio.sleep_forever()  # Its last runs are still to be counted.
            finally:
                self._report()

    def stop_serving(self) -> None:
        self._serving.cancel()

    async def _listeners(self) -> list[trio.SocketListener]:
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
        own = self.of_this_node(
            self._scheduler, self._scheduler._load_with(self._scheduler._waiting)
        )
        figures = {
            (
                each.name,
                each.documentation,
                each.type,
                sample.name,
                (*sample.labels.items(),),
            ): sample.value
            for each in own
            for sample in each.samples
        }
        self._parent.send("figures", figures)

    def _take_total(self, total: Figures) -> None:
        self._total = total
        self._answered.set()
        self._answered = trio.Event()

    async def of_nodes(self, scheduler: Scheduler, load: Load) -> Iterable[Metric]:
        self._parent.send("scraped")
        await self._answered.wait()
        metrics: dict[str, Metric] = {}
        for (name, meaning, kind, sample, labels), value in self._total.items():
            metric = metrics.setdefault(name, Metric(name, meaning, kind))
            metric.add_sample(sample, dict(labels), value)
        return metrics.values()

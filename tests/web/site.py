"""A scheduler on a thread of its own, with its dashboard on a free port."""

import contextlib
import json
import queue
import socket
from urllib.parse import quote

import httpx

import actors
from actors.web import Dashboard

PATIENCE = 30
AWKWARD_IDS = ["<script>alert(1)</script>", "a/b", "a/pause", "..", "-", "請求書 ?#%2F&x=+"]


def client(url, **options):
    # Without TLS to set up, making one is quick.
    return httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False, verify=False, **options)


def path_of(task_id):
    return f"/api/tasks/{quote(task_id, safe='')}"


class Site:
    def __init__(self, scheduler, url, http, events):
        self.scheduler, self.url, self.http, self._events = scheduler, url, http, events

    def json(self, path, **parameters):
        response = self.http.get(path, params=parameters)
        assert response.status_code == 200, response.text
        return response.json()

    def run(self, job, task_id, **options):
        """Add a task that has run once, and can run again."""
        self.scheduler.add(job, actors.Every("1h", immediately=True), id=task_id, **options)
        self.wait_for(task_id, "succeeded", "gave_up", "retried", "suspended")

    def start(self, job, task_id, **options):
        self.scheduler.add(job, actors.Every("1h", immediately=True), id=task_id, **options)
        self.wait_for(task_id, "started")

    def wait_for(self, task_id, *kinds):
        while True:
            event = self._events.get(timeout=PATIENCE)
            if event.task_id == task_id and event.kind in kinds:
                return

    @contextlib.contextmanager
    def stream(self, **parameters):
        """The documents of the server-sent events."""
        with self.http.stream("GET", "/api/events", params=parameters) as response:
            assert response.headers["content-type"].startswith("text/event-stream")
            lines = response.iter_lines()
            yield (json.loads(line[5:]) for line in lines if line.startswith("data:"))

    def connect(self):
        return socket.create_connection(("127.0.0.1", httpx.URL(self.url).port), PATIENCE)


@contextlib.contextmanager
def open_site(*, token=None, port=0, read_token=None, editable=False, **options):
    token = token or (None if read_token else False)
    dashboard, events = (
        Dashboard(port=port, token=token, read_token=read_token, editable=editable),
        queue.SimpleQueue(),
    )
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    with (
        actors.background(
            plugins=[dashboard], on_event=events.put, grace=0, **options
        ) as scheduler,
        client(dashboard.url, headers=headers) as http,
    ):
        yield Site(scheduler, dashboard.url, http, events)

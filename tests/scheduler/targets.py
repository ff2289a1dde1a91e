"""Servers of the test's own that take alerts."""

import http.server
import json
import socket
import threading
from email import message_from_bytes, policy

import pytest
from aiosmtpd.controller import Controller

SECRET = "s3cr3t-path"


class Hook(http.server.ThreadingHTTPServer):
    """Keeps what Apprise posts to it, unless it is `down`."""

    def __init__(self):
        self.paths, self.alerts, self.down, self.may_answer = [], [], False, threading.Event()
        self.may_answer.set()
        self.changed = threading.Condition()
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"json://127.0.0.1:{self.server_port}/{SECRET}"

    @property
    def titles(self):
        return [each["title"] for each in self.alerts]

    def wait_for(self, count):
        with self.changed:
            assert self.changed.wait_for(lambda: len(self.alerts) >= count, 20), self.titles


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.may_answer.wait(20)
        if not self.server.down:
            with self.server.changed:
                self.server.alerts.append(body)
                self.server.paths.append(self.path)
                self.server.changed.notify_all()
        self.send_response(503 if self.server.down else 200)
        self.end_headers()
        self.wfile.write(b'{"room_id": "!room:here"}')

    do_PUT = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture
def new_hook():
    hooks = []

    def start():
        hooks.append(hook := Hook())
        threading.Thread(target=hook.serve_forever, args=[0.01]).start()
        return hook

    yield start
    for hook in hooks:
        hook.shutdown()
        hook.server_close()


@pytest.fixture
def hook(new_hook):
    return new_hook()


class Inbox:
    def __init__(self, port):
        self.mails = []
        self.url = (
            f"mailto://127.0.0.1:{port}?from=actors@example.com&to=ops@example.com&format=text"
        )

    @property
    def titles(self):
        return [mail["Subject"] for mail in self.mails]

    async def handle_DATA(self, server, session, envelope):
        self.mails.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"


@pytest.fixture
def inbox():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (server := Controller(inbox := Inbox(port), hostname="127.0.0.1", port=port)).start()
    yield inbox
    server.stop()

"""Nodes on one store, as real processes or as threads of the test."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from urllib.parse import urlsplit

import actors
from tests.cluster.ledger import Ledger
from tests.cluster.proxy import Proxy
from tests.programs import ROOT, environment

SHORT_LEASE = 2
"""For a node that is to lose its runs. The others keep the default, which outlasts any stall."""


def until(condition, *, patience=40):
    """Poll until `condition` returns something true, and return that."""
    deadline, pause = time.monotonic() + patience, 0.01
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause)
        pause = min(pause * 1.2, 0.2)
    return result


def outcomes(client, task_id):
    """The task's history, oldest first."""
    return [(run.outcome, run.node) for run in reversed(client.history(task_id))]


class Process:
    def __init__(self, folder, name, module, *arguments):
        self.name = name
        self._log = folder / f"{self.name}.log"
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", f"tests.cluster.{module}", *map(str, arguments)],
                cwd=ROOT,
                env=environment(),
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
            )

    @property
    def output(self):
        return self._log.read_text()

    @property
    def alive(self):
        return self._process.poll() is None

    @property
    def pid(self):
        return self._process.pid

    def send(self, line):
        self._process.stdin.write(f"{line}\n".encode())
        self._process.stdin.flush()

    def wait_for(self, text):
        until(lambda: not self.alive or text in self.output)
        assert text in self.output, f"{self.name} has ended"
        return self

    def up(self):
        return self.wait_for("is up")

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)
        assert os.WIFSTOPPED(os.waitpid(self.pid, os.WUNTRACED)[1])

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def kill(self):
        self._process.kill()
        self._process.wait()
        self._process.stdin.close()

    def terminate(self):
        assert self.alive, f"{self.name} has ended by itself"
        self._process.terminate()

    def finish(self):
        """Wait for the end, which must be a clean one."""
        assert self._process.wait(40) == 0
        assert "Traceback" not in self.output


class Cluster:
    def __init__(self, url, folder):
        self.url, self.folder = url, folder
        self.ledger = Ledger(folder)
        self._stack = contextlib.ExitStack()
        self._processes = []
        self.client = self._stack.enter_context(actors.connect(url))

    def close(self):
        for process in self._processes:
            process.kill()
            print(f"--- {process.name}\n{process.output[-5000:]}")  # shown if the test has failed
        self._stack.close()

    def process(self, name, *, via=None, **options):
        """Start a node as a process. It takes the options of `node.main`."""
        options = {"node": name, "store": self.url_via(via)} | options
        return self.program(name, "node", self.folder, json.dumps(options))

    def program(self, name, module, *arguments):
        self._processes.append(process := Process(self.folder, name, module, *arguments))
        return process

    def thread(self, name, *, via=None, **options):
        """Start a node in this process, and return its blocking handle."""
        defaults = {"store": self.url_via(via), "grace": 0, "poll": 0.1}
        shared = {"ledger": Ledger(self.folder, name)}
        node = actors.background(node=name, shared=shared, **defaults | options)
        return self._stack.enter_context(node)

    def proxy(self):
        return self._stack.enter_context(contextlib.closing(Proxy(urlsplit(self.url).port)))

    def url_via(self, proxy):
        port = urlsplit(self.url).port
        return self.url.replace(f":{port}/", f":{proxy.port if proxy else port}/")

    def seen(self, kind, task=None, node=None, *, count=1):
        """Wait for that many such entries in the ledger, and return all that there are."""
        until(lambda: len(self.ledger.find(kind, task, node)) >= count)
        return self.ledger.find(kind, task, node)

    def reaches(self, task_id, status):
        until(lambda: self.client.get(task_id).status == status)

    def stop(self, *processes):
        for process in processes:
            process.terminate()
        for process in processes:
            process.finish()

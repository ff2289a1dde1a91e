"""An operator's folder outside the checkout, in which the installed command is run."""

import json
import subprocess
import sys
import sysconfig
import textwrap
from pathlib import Path

import psutil

from tests.programs import Program, environment

ACTORS = Path(sysconfig.get_path("scripts")) / "actors"

OFTEN = 'Every("0.1s", immediately=True)'
AT_ONCE = 'Every("1h", immediately=True)'
HOURLY = 'Every("1h")'
NOW = 'every = "1h"\nimmediately = true\n'
"""`AT_ONCE`, in a config file."""


def task(name, body="pass", schedule=OFTEN, *, plain=False, **attributes):
    """The source of a file with one task. Several can be joined with `+`."""
    members = [f"{key} = {value!r}" for key, value in attributes.items()]
    members += [f"schedule = {schedule}", f"{'def' if plain else 'async def'} run(self, ctx):"]
    members += [textwrap.indent(textwrap.dedent(body), "    ")]
    header = "import os, sys, trio\nfrom actors import Every, Once, OnDemand, Task\n"
    return f"{header}class {name}(Task):\n" + textwrap.indent("\n".join(members), "    ") + "\n"


def counter(name, label, **options):
    """A task that logs `label` and how often its instance has run."""
    body = f"self.runs += 1; ctx.log.info('%s #%d;', {label}, self.runs)"
    return task(name, body, runs=0, **options)


def workers_of(service):
    return psutil.Process(service.process.pid).children()


class Service(Program):
    def wait_for_all(self, *texts):
        """Read on until each of `texts` has come, in any order."""
        start = len(self.output)
        while not all(text in self.output[start:] for text in texts):
            self.wait_for("")

    def wait_for(self, text):
        start = len(self.output)
        try:
            return super().wait_for(text)
        finally:
            print(self.output[start:], end="")  # for pytest's report of a wait in vain

    def stop(self):
        self.process.terminate()
        self.output += self.process.stdout.read()
        assert self.process.wait() == 0, self.output
        assert "/actors/_" not in self.output
        return self.output


class Site:
    def __init__(self, path, exits):
        self.path = path
        self.env = {k: v for k, v in environment().items() if not k.startswith("ACTORS_")}
        self._exits = exits

    def write(self, name, text):
        """In one step, as an editor saves a file."""
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name("draft")
        draft.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        draft.replace(path)

    def read(self, name):
        return (self.path / name).read_text()

    def actors(self, *arguments, status=0, **variables):
        """Run the command to its end, and return its stdout and stderr as one."""
        return self._run([ACTORS, *arguments], status, variables)

    def python(self, program):
        self.write("program.py", program)
        return self._run([sys.executable, "program.py"], 0, {})

    def json(self, *arguments, **variables):
        return json.loads(self.actors(*arguments, "--json", **variables))

    def statuses(self):
        return {each["id"]: each["status"] for each in self.json("list")}

    def start(self, *arguments, **variables):
        """Start `actors run`. It is killed when the test ends."""
        return self._start([ACTORS, "run", *arguments], variables)

    def start_python(self, program):
        self.write("program.py", program)
        return self._start([sys.executable, "program.py"], {})

    def _start(self, command, variables):
        process = subprocess.Popen(command, **self._options(variables))
        self._exits.enter_context(process)
        self._exits.callback(process.kill)
        return Service(process)

    def _run(self, command, status, variables):
        done = subprocess.run(command, **self._options(variables))
        assert done.returncode == status, done.stdout
        if "--json" not in command:  # which gives a run's traceback as it is stored
            assert "/actors/_" not in done.stdout, f"a traceback of ours:\n{done.stdout}"
        return done.stdout

    def _options(self, variables):
        return {
            "cwd": self.path,
            "env": self.env | variables,
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
            "text": True,
        }

"""Running a real Python process, and following it by its output."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent


def environment():
    # Compiling the dependencies afresh would be most of each short program's time.
    inherited = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    return inherited | {"PYTHONUNBUFFERED": "1"}


class Program:
    """Its stdout and stderr are read as one. pytest's timeout ends a wait that is in vain."""

    def __init__(self, process):
        self.process = process
        self.output = ""

    def wait_for(self, text):
        """Read on to the next line that has `text`, and return that line."""
        for line in self.process.stdout:
            self.output += line
            if text in line:
                return line
        raise AssertionError(f"it ended without printing {text!r}:\n{self.output}")

    def send(self, line):
        print(line, file=self.process.stdin, flush=True)

    def finish(self):
        """Read to the end, which must be a clean one, and return all of the output."""
        self.output += self.process.stdout.read()
        assert self.process.wait() == 0, self.output
        assert "Traceback" not in self.output
        return self.output


@contextlib.contextmanager
def running(module, *arguments, **variables):
    with subprocess.Popen(
        [sys.executable, "-m", module, *map(str, arguments)],
        cwd=ROOT,
        env=environment() | {"no_proxy": "*"} | variables,  # it talks to loopback only
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            yield Program(process)
        finally:
            process.kill()

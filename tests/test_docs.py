"""Runs every ```python block of README.md and docs/*.md, as a program in an empty folder.

A block must exit with 0 and print no traceback. If "It prints:" and a ```text block follow it, that
must be its stdout. A comment on the line above, which readers do not see, changes how it is run:

    <!-- example: virtual-time, logs-errors -->

    virtual-time     `trio.run` gets an autojumping clock, and `open_scheduler` a `VirtualClock`
    stop-after TEXT  it gets SIGTERM once a line of its stdout has TEXT (which has no comma)
    pytest           it is a test file, run by pytest in trio mode
    pytest asyncio   the same, with pytest-asyncio
    needs MODULE     it is only compiled, unless MODULE is installed
    compile-only     it is only compiled, for one that needs a server, say
    logs-errors      tracebacks on stderr are expected
"""

import importlib.util
import re
import subprocess
import sys
import threading

import attrs
import pytest

from tests.programs import ROOT, environment

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
DIRECTIVES = {"virtual-time", "stop-after", "pytest", "needs", "compile-only", "logs-errors"}
PATIENCE = 30
PYTEST_PLUGINS = {
    "trio": ["-p", "pytest_trio.plugin", "-o", "trio_mode=true"],
    "asyncio": ["-p", "pytest_asyncio.plugin"],
}

BLOCK = re.compile(
    r"(?:^<!-- example: (?P<directives>[^\n]*) -->\n+)?"
    r"^```python\n(?P<code>.*?)^```\n"
    r"(?:\nIt prints:\n\n```text\n(?P<output>.*?)^```)?",
    re.MULTILINE | re.DOTALL,
)

IN_VIRTUAL_TIME = """
import functools, runpy, actors, actors.testing, trio, trio.testing
trio.run = functools.partial(trio.run, clock=trio.testing.MockClock(autojump_threshold=0))
clock = actors.testing.VirtualClock("2030-01-01T00:00Z")
actors.open_scheduler = functools.partial(actors.open_scheduler, clock=clock)
runpy.run_path("example.py", run_name="__main__")
"""


@attrs.frozen(eq=False)
class Example:
    place: str
    code: str
    directives: dict[str, str]
    output: str | None

    @property
    def runnable(self):
        needed = self.directives.get("needs")
        missing = needed and importlib.util.find_spec(needed) is None
        return not missing and "compile-only" not in self.directives

    @property
    def arguments(self):
        if "pytest" in self.directives:
            plugin = PYTEST_PLUGINS[self.directives["pytest"] or "trio"]
            return ["-m", "pytest", "-q", "--disable-plugin-autoload", *plugin, "example.py"]
        return ["-c", IN_VIRTUAL_TIME] if "virtual-time" in self.directives else ["example.py"]


def examples_of(page):
    text = page.read_text(encoding="utf-8")
    for block in BLOCK.finditer(text):
        line = text.count("\n", 0, block.start("code"))
        listed = block["directives"].split(",") if block["directives"] else ()
        directives = dict(each.strip().partition(" ")[::2] for each in listed)
        yield Example(f"{page.name}:{line}", block["code"], directives, block["output"])


EXAMPLES = [example for page in PAGES for example in examples_of(page)]


def run(example, folder):
    """Return the program's exit status, stdout and stderr."""
    (folder / "example.py").write_text(example.code, encoding="utf-8")
    with (
        (folder / "stderr").open("w") as stderr,
        subprocess.Popen(
            [sys.executable, *example.arguments],
            cwd=folder,
            env=environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
        ) as process,
    ):
        watchdog = threading.Timer(PATIENCE, process.kill)
        watchdog.start()
        stdout, cue = "", example.directives.get("stop-after")
        for line in process.stdout:
            stdout += line
            if cue and cue in line:
                process.terminate()
                cue = None
        process.wait()
        watchdog.cancel()
    return process.returncode, stdout, (folder / "stderr").read_text()


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.place)
def test_example(example, tmp_path):
    assert example.directives.keys() <= DIRECTIVES
    compile(example.code, example.place, "exec")
    if example.runnable:
        status, stdout, stderr = run(example, tmp_path)
        assert status == 0, stdout + stderr
        assert "logs-errors" in example.directives or "Traceback" not in stderr, stderr
        assert example.output in (None, stdout), stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_block_is_overlooked(page):
    fences = re.findall(r"```+ *py", page.read_text(encoding="utf-8"))
    assert len(fences) == len(list(examples_of(page))), "begin it with ```python, unindented"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert anchor in anchors, f"{path}#{anchor}"

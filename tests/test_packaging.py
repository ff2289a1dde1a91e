"""Installs the project as users do. uv fetches the dependencies, unless it has them cached."""

import shutil
import subprocess
import sys
import tomllib
import zipfile

import pytest
from uv import find_uv_bin

from tests.installed import require
from tests.programs import ROOT, environment
from tests.test_docs import examples_of

EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
SERVERS = {"mysql": "mariadb", "postgres": "postgres"}

A_CALL = """
import actors

def answer():
    return 42

with actors.background(**options) as scheduler:
    print(scheduler.submit(answer).result())
"""

# Each uses its extra, and leaves the `options` for A_CALL.
WITH_EXTRA = {
    "alerts": """
import actors, http.server

hook = http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler)
options = {"alerts": [f"json://127.0.0.1:{hook.server_port}"]}
""",
    "django": """
import django
from django.conf import settings
from django.core.management import call_command

database = {"ENGINE": "django.db.backends.sqlite3", "NAME": "site.db"}
settings.configure(INSTALLED_APPS=["actors.django"], DATABASES={"default": database})
django.setup()
call_command("migrate", verbosity=0)
call_command("actors", "run", "--once")
options = {"store": "sqlite:///site.db"}
""",
    "mysql": "import sys; options = {'store': sys.argv[1]}",
    "otel": "import actors.otel; actors.otel.instrument(); options = {}",
    "postgres": "import sys; options = {'store': sys.argv[1]}",
    "web": """
import actors, actors.web, urllib.request

dashboard = actors.web.Dashboard(port=0, token=False)
options = {"plugins": [dashboard]}
with actors.background(**options):
    for path in ("/", "/metrics", "/healthz"):
        urllib.request.urlopen(dashboard.url + path).close()
""",
}


def run(*command, cwd, status=0, **variables):
    """Return its stdout; or if it is to fail, its stderr."""
    # Under a git hook, GIT_DIR and its kin would point git at the real repository.
    local = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE", "PYTHONPATH", "VIRTUAL_ENV")
    env = {name: value for name, value in environment().items() if name not in local}
    done = subprocess.run(command, cwd=cwd, env=env | variables, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stderr if status else done.stdout


class Install:
    """A virtual environment with one requirement in it."""

    def __init__(self, requirement, folder):
        self.folder, self.scripts = folder, folder / "venv" / "bin"
        uv = find_uv_bin()
        run(uv, "venv", "--python", sys.executable, "venv", cwd=folder)
        run(uv, "pip", "install", "--python", self.scripts / "python", requirement, cwd=folder)

    def python(self, code, *arguments, status=0):
        (self.folder / "program.py").write_text(code)
        command = (self.scripts / "python", "program.py", *arguments)
        return run(*command, cwd=self.folder, status=status, no_proxy="127.0.0.1")

    def actors(self, *arguments, **options):
        return run(self.scripts / "actors", *arguments, cwd=self.folder, **options)

    def check_readme(self):
        code = next(examples_of(ROOT / "README.md")).code
        on_trio = code.replace("asyncio.run(main())  # or ", "").replace("asyncio", "trio")
        assert self.python(code) == self.python(on_trio) == "Hello, Ada\n"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(find_uv_bin(), "build", "--wheel", "--out-dir", folder, cwd=ROOT)
    [wheel] = folder.glob("trio_actors-*.whl")
    return wheel


@pytest.fixture(scope="module")
def bare(wheel, tmp_path_factory):
    install = Install(wheel, tmp_path_factory.mktemp("bare"))
    (install.folder / "actors.toml").write_text('[tasks.hi]\ncommand = "echo hi"\nonce = true')
    return install


def test_a_wheel_holds_the_typed_package_alone(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    assert "actors/py.typed" in names
    assert {"actors/web/_static/index.html", "actors/web/_static/lib/dom.js"} <= set(names)
    assert {name.partition("/")[0] for name in names if ".dist-info/" not in name} == {"actors"}


def test_with_no_extra_it_runs_the_readme_and_the_service(bare):
    bare.check_readme()
    bare.actors("run", "--once")
    assert bare.actors("logs", "hi") == "hi\n"


@pytest.mark.parametrize("extra", EXTRAS)
def test_an_extra_works_alone(extra, wheel, tmp_path, request):
    urls = [request.getfixturevalue(SERVERS[extra]).new_store()] if extra in SERVERS else []
    install = Install(f"{wheel}[{extra}]", tmp_path)
    assert install.python(WITH_EXTRA[extra] + A_CALL, *urls) == "42\n"


@pytest.mark.parametrize(
    ("extra", "code"),
    [
        ("alerts", "actors.run(alerts=['json://127.0.0.1'])"),
        ("django", "from actors.django import client"),
        ("mysql", "actors.connect('mysql://127.0.0.1/shop')"),
        ("otel", "import actors.otel"),
        ("postgres", "actors.run(store='postgresql://127.0.0.1/shop')"),
        ("web", "from actors.web import create_app"),
    ],
)
def test_a_program_is_told_which_extra_it_lacks(extra, code, bare):
    error = bare.python(f"import actors\n{code}", status=1).splitlines()[-1]
    assert f"install trio-actors[{extra}]" in error


def test_the_command_says_which_extras_it_lacks(bare):
    wanted = {
        "alerts": {"ACTORS_ALERTS": "json://127.0.0.1"},
        "postgres": {"ACTORS_STORE": "postgresql://127.0.0.1/shop"},
        "web": {"ACTORS_WEB": "127.0.0.1:0"},
    }
    for extra, variables in wanted.items():
        said = bare.actors("run", status=1, **variables)
        assert f"install trio-actors[{extra}]" in said
        assert "Traceback" not in said

    (bare.folder / "web.toml").write_text('web = "127.0.0.1:0"')
    variables = wanted["alerts"] | wanted["postgres"]
    said = bare.actors("check", "--config", "web.toml", status=1, **variables)
    assert all(f"install trio-actors[{extra}]" in said for extra in wanted)


def test_an_install_from_a_git_url_runs_the_readme_and_an_extra(tmp_path):
    require(shutil.which("git"), "git")
    # A repository of its own, so that what is not yet committed is tested too.
    repository = tmp_path / "repository"
    run("git", "init", "--template=", repository, cwd=tmp_path)
    git = ("git", f"--git-dir={repository / '.git'}", f"--work-tree={ROOT}")
    settings = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    run(*git, "add", "--all", cwd=ROOT)
    run(*git, *settings, "commit", "--no-gpg-sign", "--message=Snapshot", cwd=ROOT)
    install = Install(f"trio-actors[otel] @ git+{repository.as_uri()}", tmp_path)
    install.check_readme()
    assert install.python(WITH_EXTRA["otel"] + A_CALL) == "42\n"

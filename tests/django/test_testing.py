"""The backend and the client, tested from inside a project, as an application would."""

import subprocess
import sys

import pytest

from tests.django.sites import Site, database

CASES = ("test", "--noinput", "lab.client_cases", "lab.backend_cases")


def test_in_parallel_on_sqlite_and_away_from_the_real_store(tmp_path):
    default = {"ENGINE": "django.db.backends.sqlite3", "NAME": "real.db", "ATOMIC_REQUESTS": True}
    site = Site(tmp_path, DATABASES={"default": default}, ACTORS={"store": "sqlite:///store.db"})
    assert "\nOK" in site.manage(*CASES, "--parallel", "2")
    assert not list(site.folder.glob("*.db"))


def test_on_postgres_with_a_pool(tmp_path, postgres):
    url = postgres.url(postgres.new_database())
    default = database(url, ATOMIC_REQUESTS=True, OPTIONS={"pool": True})
    assert "\nOK" in Site(tmp_path, DATABASES={"default": default}).manage(*CASES)


def test_on_mariadb(tmp_path, mariadb):
    default = database(mariadb.new_store(), ATOMIC_REQUESTS=True)
    assert "\nOK" in Site(tmp_path, DATABASES={"default": default}).manage(*CASES)


def test_under_pytest_django(tmp_path):
    output = Site(tmp_path).manage("lab/pytest_cases.py", program=("-m", "pytest"))
    assert "6 passed" in output


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="this Python has Django 6")
def test_the_client_and_the_command_on_django_5(tmp_path):
    site = Site.on_this_python(tmp_path)
    assert "\nOK" in site.manage("test", "lab.client_cases")
    assert "1 task, no problems" in site.manage("actors", "check")


def test_the_rest_of_the_package_loads_no_django():
    code = "import sys; from actors import *; assert 'django' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

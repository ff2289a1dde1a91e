"""The dashboard in a project: through Django's test client, and under real servers."""

import contextlib
import re
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.django.sites import WITH_ADMIN, Site, database

CASES = ("test", "--noinput", "lab.dashboard_cases")
GUNICORN = (
    *("gunicorn", "--preload", "--no-control-socket", "--bind=127.0.0.1:0"),
    "django.core.wsgi:get_wsgi_application()",
)
UVICORN = (
    *("uvicorn", "--factory", "--no-access-log", "--port=0"),
    "django.core.asgi:get_asgi_application",
)


def test_on_sqlite_in_memory(tmp_path):
    assert "\nOK" in Site.on_this_python(tmp_path, **WITH_ADMIN).manage(*CASES)


def test_on_postgres(tmp_path, postgres):
    default = database(postgres.url(postgres.new_database()), ATOMIC_REQUESTS=True)
    site = Site(tmp_path, **WITH_ADMIN | {"DATABASES": {"default": default}})
    assert "\nOK" in site.manage(*CASES)


def test_only_the_urls_need_the_extra(tmp_path):
    code = (
        "import sys, django; sys.modules['starlette'] = None; django.setup(); print('set up');"
        "import actors.django.urls"
    )
    output = Site(tmp_path, **WITH_ADMIN).manage(program=("-c", code), status=1)
    assert "set up\n" in output
    assert "install trio-actors[web]" in output


@contextlib.contextmanager
def signed_in(site, command):
    with site.running(*command, program=("-m",)) as server:
        try:
            url = re.search(r"http://[\d.:]+", server.wait_for("http://127.0.0.1"))[0]
            with httpx.Client(base_url=f"{url}/admin/", trust_env=False, timeout=30) as http:
                token = http.get("login/").cookies["csrftoken"]
                form = {"username": "ada", "password": "secret", "csrfmiddlewaretoken": token}
                assert http.post("login/", data=form).status_code == 302
                yield http
        finally:
            server.process.terminate()  # Killing gunicorn would leave its worker behind.
            output = server.process.stdout.read()
        assert "Traceback" not in output


@pytest.mark.parametrize(
    ("command", "settings"),
    [
        pytest.param(GUNICORN, {}, id="one sync worker"),
        pytest.param(
            (*GUNICORN, "--threads=4"),
            {"ACTORS": {"store": "sqlite:///store.db"}},
            id="threads and a store of its own",
        ),
        pytest.param(UVICORN, {}, id="ASGI"),
    ],
)
def test_several_pages_are_open_at_once(tmp_path, command, settings):
    with signed_in(Site.with_dashboard(tmp_path, **settings), command) as http:

        def look(_):
            assert http.get("tasks/api/events?pulse=true").status_code == 204
            return http.get("tasks/api/overview").json()["counts"]["waiting"]

        with ThreadPoolExecutor(6) as pages:
            assert set(pages.map(look, range(24))) == {1}
        headers = {"X-CSRFToken": http.get("tasks/").headers["X-CSRF-Token"]}
        assert http.post("tasks/api/tasks/a/pause").status_code == 403
        assert http.post("tasks/api/tasks/a/pause", headers=headers).status_code == 200
        assert http.get("tasks/api/overview").json()["counts"]["paused"] == 1

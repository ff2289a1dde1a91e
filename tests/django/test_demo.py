"""demo/django_site, as its docstring says to run it."""

import json

import httpx

from tests.django.sites import Site
from tests.postgres import free_port
from tests.programs import ROOT

DEMO = ROOT / "demo/django_site"


def test_an_order_gets_its_receipt_from_the_worker(tmp_path):
    site, address = Site(tmp_path, DEMO), f"127.0.0.1:{free_port()}"
    site.manage("migrate")
    site.manage("makemigrations", "--check")
    with (
        site.running("runserver", "--noreload", address) as server,
        site.worker() as worker,
        httpx.Client(base_url=f"http://{address}", trust_env=False) as browser,
    ):
        server.wait_for("Quit the server")
        assert browser.post("/orders").status_code == 400
        url = browser.post("/orders", data={"item": "teapot"}).headers["location"]
        site.manage("actors", "run-now", "count_orders", "--wait")
        assert browser.get(url).json() == {
            "status": "SUCCESSFUL",
            "text": "Thank you for buying: teapot",
        }
        worker.process.terminate()
        assert "orders so far: 1" in worker.finish()
    daily, _receipt = json.loads(site.manage("actors", "list", "--json"))
    assert "Europe/Berlin" in str(daily["schedule"])


def test_its_own_tests_pass(tmp_path):
    assert "Ran 2 tests" in Site(tmp_path, DEMO).manage("test")

import contextlib
import re
import signal
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.cluster.harness import until
from tests.programs import running


@contextlib.contextmanager
def serving(database, **settings):
    """Leaving it is Ctrl+C, after which the server must end cleanly."""
    arguments = ["demo.shop.app:app", "--port", 0, "--no-access-log"]
    with running("uvicorn", *arguments, SHOP_DATABASE=str(database), **settings) as server:
        address = re.search(r"http://\S+", server.wait_for("running on"))[0]
        with httpx.Client(base_url=address, trust_env=False, timeout=40) as http:
            yield http
        server.process.send_signal(signal.SIGINT)
        assert "shutdown complete" in server.finish()


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("shop") / "shop.db") as http:
        yield http


def place(shop, **items):
    answer = shop.post("/orders", json={"customer": "Ada", "items": items})
    assert answer.status_code == 202
    return answer.json()["number"]


def progress_of(shop, number):
    while not (shown := shop.get(f"/orders/{number}").json())["progress"]:
        assert shown["status"] in ("queued", "running")
    return shown["progress"]


def test_an_order_shows_its_progress_and_then_its_receipt(shop):
    number = place(shop, tea=3)

    progress = progress_of(shop, number)
    assert progress.pop("done") in (0, 1, 2)
    assert progress == {"total": 3, "text": "packing tea"}
    assert shop.get(f"/orders/{number}/receipt?wait=0").status_code == 504

    assert shop.get(f"/orders/{number}/receipt").json() == {"customer": "Ada", "total": "13.50"}
    assert shop.get(f"/orders/{number}").json() == {"status": "done", "progress": None}


def test_an_order_that_is_rolled_back_leaves_no_task(shop):
    last = place(shop, pot=1)

    refused = shop.post("/orders", json={"items": {"pot": 1}})

    assert refused.status_code == 409
    assert shop.get(f"/orders/{last + 1}").status_code == 404
    assert shop.get(f"/orders/{last + 1}/receipt").status_code == 404


def test_an_order_is_finished_at_shutdown_and_its_receipt_outlasts_the_server(tmp_path):
    with serving(tmp_path / "shop.db") as shop:
        number = place(shop, cup=2)
        progress_of(shop, number)
    with serving(tmp_path / "shop.db") as shop:
        assert shop.get(f"/orders/{number}/receipt?wait=0").json()["total"] == "24.00"


def test_a_cart_keeps_items_that_come_at_once_and_is_checked_out_once(shop):
    def post_at_once(count, path, **options):
        with ThreadPoolExecutor(count) as pool:
            return list(pool.map(lambda _: shop.post(path, **options), range(count)))

    added = post_at_once(3, "/carts/ada", json={"name": "tea"})
    assert sorted(answer.json()["tea"] for answer in added) == [1, 2, 3]
    assert [shop.get(f"/carts/{name}").json() for name in ("ada", "bob")] == [{"tea": 3}, {}]

    placed, refused = sorted(post_at_once(2, "/carts/ada/checkout"), key=lambda a: a.status_code)
    assert (refused.status_code, refused.json()) == (409, {"detail": "the cart is empty"})
    receipt = shop.get(f"/orders/{placed.json()['number']}/receipt")
    assert receipt.json() == {"customer": "ada", "total": "13.50"}


def test_a_cart_that_cannot_be_ordered_keeps_its_items(shop):
    shop.post("/carts/eve", json={"name": "pot", "count": 2})
    refused = shop.post("/carts/eve/checkout")
    assert (refused.status_code, refused.json()["detail"]) == (409, "2 of 'pot' are not in stock")
    assert shop.get("/carts/eve").json() == {"pot": 2}
    assert shop.get(f"/carts/{'e' * 500}").status_code == 422


def test_an_abandoned_cart_is_emptied(tmp_path):
    with serving(tmp_path / "shop.db", SHOP_CART_LIFE="0.3s") as shop:
        assert shop.post("/carts/ada", json={"name": "cup"}).json() == {"cup": 1}
        until(lambda: shop.get("/carts/ada").json() == {})

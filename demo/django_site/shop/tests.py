from django.test import TestCase

from actors.django import client
from actors.testing import run_due


class OrderTests(TestCase):
    def test_an_order_gets_a_receipt(self):
        url = self.client.post("/orders", {"item": "teapot"}).url
        assert self.client.get(url).json()["status"] == "READY"
        run_due(client)
        assert self.client.get(url).json()["text"] == "Thank you for buying: teapot"

    def test_a_refused_order_leaves_no_task(self):
        assert self.client.post("/orders").status_code == 400
        assert run_due(client) == []

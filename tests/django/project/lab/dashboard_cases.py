"""For `manage.py test`, on any Django, with the settings `WITH_ADMIN`."""

import logging
from unittest import mock

from django.conf import settings
from django.contrib.auth.models import Permission, User
from django.core import checks
from django.db import connections
from django.test import Client, TestCase, TransactionTestCase, modify_settings, override_settings

from actors import Every, Once
from actors.django import client
from lab import tasks, urls

PAGE = "/admin/tasks/"
PAUSE = f"{PAGE}api/tasks/a/pause"
ROUTES = ("api/tasks", "api/events", "static/main.js", "healthz", "metrics")
CHANGES = [
    ("POST", PAUSE),
    ("POST", f"{PAGE}api/cancel-all?search=a"),
    ("PATCH", f"{PAGE}api/tasks/a"),
    ("DELETE", f"{PAGE}api/tasks/a"),
]


def with_urls(*patterns):
    return override_settings(ROOT_URLCONF=type("Urls", (), {"urlpatterns": list(patterns)}))


def signed_in(*permissions, is_staff=True, **fields):
    user = User.objects.create(username=f"user{User.objects.count()}", is_staff=is_staff, **fields)
    user.user_permissions.set(Permission.objects.get(codename=name) for name in permissions)
    browser = Client(enforce_csrf_checks=True)
    browser.force_login(user)
    return browser


def with_token(browser):
    answer = browser.get(f"{PAGE}api/status")
    return {answer["X-CSRF-Header"]: answer["X-CSRF-Token"]}


class Dashboard(TestCase):
    def setUp(self):
        client.add(tasks.write, Every("1h"), id="a", data={"text": "x"})

    def assert_changes_refused(self, browser, headers=None):
        for method, url in CHANGES:
            assert browser.generic(method, url, headers=headers).status_code == 403, url
        assert client.get("a").status == "waiting"

    def test_there_are_two_permissions(self):
        ours = Permission.objects.filter(content_type__app_label="trio_actors")
        assert {each.name for each in ours} == {"Can view tasks", "Can change tasks"}

    def test_a_visitor_is_sent_to_sign_in(self):
        assert self.client.get(PAGE).url == f"/admin/login/?next={PAGE}"
        with with_urls(urls.urlpatterns[0]):
            assert self.client.get(PAGE).url == f"{settings.LOGIN_URL}?next={PAGE}"

    @modify_settings(
        MIDDLEWARE={"append": "django.contrib.auth.middleware.LoginRequiredMiddleware"}
    )
    def test_other_routes_tell_a_visitor_so(self):
        for answer in [self.client.post(PAUSE), *(self.client.get(PAGE + each) for each in ROUTES)]:
            assert (answer.status_code, answer.json()["token"]) == (401, False)

    @override_settings(
        AUTHENTICATION_BACKENDS=["django.contrib.auth.backends.AllowAllUsersModelBackend"]
    )
    def test_only_active_staff_with_a_permission_see_anything(self):
        for browser in (
            signed_in(),
            signed_in(is_staff=False, is_superuser=True),
            signed_in(is_active=False, is_superuser=True),
        ):
            assert {browser.get(PAGE + route).status_code for route in ("", *ROUTES)} == {403}

    def test_a_reader_sees_every_view_and_changes_nothing(self):
        browser = signed_in("view_tasks")
        assert [task["id"] for task in browser.get(f"{PAGE}api/tasks").json()["items"]] == ["a"]
        for route in (
            "overview",
            "tasks/a",
            "runs",
            "groups",
            "limits",
            "nodes",
            "queues",
            "stats",
        ):
            assert browser.get(f"{PAGE}api/{route}").status_code == 200, route
        assert browser.get(f"{PAGE}api/status").json()["role"] == "read"
        assert browser.get(f"{PAGE}api/events").status_code == 204
        self.assert_changes_refused(browser, with_token(browser))

    def test_a_change_is_made_and_logged_with_the_name(self):
        browser = signed_in("change_tasks")
        headers = with_token(browser)
        with self.assertLogs("actors.web") as logs:
            assert browser.post(PAUSE, headers=headers).status_code == 200
        assert "pause 'a', from 127.0.0.1, as 'user0'" in logs.output[0]
        edit = {"data": {"text": "ü"}}
        browser.patch(f"{PAGE}api/tasks/a", edit, "application/json", headers=headers)
        assert (client.get("a").status, client.get("a").data) == ("paused", {"text": "ü"})

    def test_a_bad_body_is_refused(self):
        browser = signed_in("change_tasks")
        headers = with_token(browser)
        assert browser.post(PAUSE, {"a": "form"}, headers=headers).status_code == 400
        answer = browser.post(PAUSE, " " * 100_000, "application/json", headers=headers)
        assert (answer.status_code, answer.get("Connection")) == (413, None)

    def test_every_change_needs_the_csrf_token(self):
        for changed in (
            {},
            {"MIDDLEWARE": [name for name in settings.MIDDLEWARE if "csrf" not in name]},
            {"CSRF_USE_SESSIONS": True, "CSRF_HEADER_NAME": "HTTP_X_XSRF_TOKEN"},
        ):
            with self.subTest(changed), override_settings(**changed):
                browser = signed_in(is_superuser=True)
                headers = with_token(browser)
                self.assert_changes_refused(browser)
                self.assert_changes_refused(browser, dict.fromkeys(headers, "x" * 64))
                assert browser.post(f"{PAGE}api/tasks/a/resume", headers=headers).status_code == 200

    def test_the_index_links_to_it_for_those_who_may_look(self):
        link, browser = "/admin/trio_actors/tasks/", signed_in("view_tasks")
        self.assertContains(browser.get("/admin/"), link)
        assert browser.get(link).url == PAGE
        self.assertNotContains(signed_in("view_user").get("/admin/"), link)
        with with_urls(urls.urlpatterns[1]):
            self.assertNotContains(browser.get("/admin/"), link)
            assert browser.get(link).status_code == 404

    def test_a_check_finds_the_line_behind_the_admin(self):
        assert checks.run_checks(tags=["urls"]) == []
        with with_urls(*reversed(urls.urlpatterns)):
            assert [error.id for error in checks.run_checks(tags=["urls"])] == ["actors.E004"]

    def test_a_shared_answer_outlives_its_request(self):
        browser = signed_in("view_tasks")
        # Each reading of this clock is a second later, so every query seems slow.
        with mock.patch("actors.web._shared_answer.anyio.current_time", iter(range(99)).__next__):
            for _ in range(2):
                before = browser.get(f"{PAGE}api/queues").json()
            client.submit(tasks.write, "queued")
            assert browser.get(f"{PAGE}api/queues").json() == before


class WithAtomicRequests(TransactionTestCase):
    def test_a_change_is_in_no_transaction_of_the_request(self):
        connection, atomic = connections["default"], []
        assert connection.settings_dict["ATOMIC_REQUESTS"]
        client.add(tasks.write, Once("2100-01-01T00:00:00Z"), id="a", data={"text": "x"})
        browser = signed_in("change_tasks")
        headers = with_token(browser)
        # The change is logged before the view returns.
        with self.assertLogs("actors.web"):
            handler = logging.getLogger("actors.web").handlers[0]
            handler.addFilter(lambda _: atomic.append(connection.in_atomic_block) or True)
            answer = browser.post(f"{PAGE}api/cancel-all?search=a", headers=headers)
        assert (answer.json()["cancelled"], atomic) == (1, [False])

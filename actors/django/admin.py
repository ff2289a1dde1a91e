"""The entry in the admin's index, which leads to the dashboard."""

from typing import Any

from django.apps import apps
from django.contrib import admin
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path

from actors.django._links import DASHBOARD, url_of
from actors.django._settings import LABEL


@admin.register(apps.get_model(LABEL, "Tasks"))
class TasksAdmin(admin.ModelAdmin):
    def get_urls(self) -> list[Any]:
        view = self.admin_site.admin_view(self.changelist_view)
        return [path("", view, name=f"{LABEL}_tasks_changelist")]

    def get_model_perms(self, request: HttpRequest) -> Any:
        return super().get_model_perms(request) if url_of(DASHBOARD) else {}

    def changelist_view(self, request: HttpRequest, extra_context: object = None) -> HttpResponse:
        if (url := url_of(DASHBOARD)) is None:
            raise Http404("the project's URLs do not include actors.django.urls")
        return redirect(url)

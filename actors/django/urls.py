"""The dashboard, for `path("admin/tasks/", include("actors.django.urls"))`."""

from django.urls import path

from actors.django._settings import LABEL
from actors.django._view import dashboard

app_name = LABEL
urlpatterns = [path("", dashboard, name="dashboard"), path("<path:route>", dashboard)]

from django.contrib import admin
from django.urls import include, path

urlpatterns = [path("admin/tasks/", include("actors.django.urls")), path("admin/", admin.site.urls)]

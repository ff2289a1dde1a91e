from django.contrib import admin
from django.urls import include, path
from shop import views

urlpatterns = [
    path("admin/tasks/", include("actors.django.urls")),
    path("admin/", admin.site.urls),
    path("orders", views.place_order),
    path("receipts/<id>", views.receipt),
]

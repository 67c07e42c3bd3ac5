"""The routes of the Brand tab, and of a brand's images."""

from django.urls import path

from memadmin.tenants.brands import views

app_name = "brands"
urlpatterns = [
    path("brand/<slug:token>.png", views.image, name="brand_image"),
    path("settings/brand/", views.brand, name="brand"),
    path("settings/brand/<slug:digits>.css", views.preview_style, name="brand_style"),
]

"""The routes of the portal, and of its tab in Settings."""

from django.urls import path, re_path

from memadmin.privacy.portal import settings_views, views

app_name = "portal"
urlpatterns = [
    path("settings/portal/", settings_views.portal_settings, name="portal_settings"),
    path("me/link/<str:token>", views.link, name="portal_link"),
    path("me/request/<str:token>", views.confirmation, name="portal_confirmation"),
    path("me/<str:token>/", views.memories, name="portal"),
    path("me/<str:token>/memories/<str:handle>/correct/", views.correct, name="portal_correct"),
    path("me/<str:token>/memories/<str:handle>/forget/", views.forget, name="portal_forget"),
    path("me/<str:token>/choices/", views.choices, name="portal_choices"),
    path("me/<str:token>/pause/", views.pause, name="portal_pause"),
    path("me/<str:token>/export/", views.export, name="portal_export"),
    path("me/<str:token>/export/<slug:format>/", views.download, name="portal_download"),
    path("me/<str:token>/erase/", views.erase, name="portal_erase"),
    path("me/<str:token>/close/", views.close, name="portal_close"),
    re_path(r"^me/(?P<token>.*)", views.unknown, name="portal_unknown"),
]

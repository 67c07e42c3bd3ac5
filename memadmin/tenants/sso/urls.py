"""The routes of single sign-on, and of its tab in Settings."""

from django.urls import path

from memadmin.tenants.sso import settings_views, views

app_name = "sso"
urlpatterns = [
    path("sign-in/sso/", views.installation_start, name="sso_start"),
    path("sign-in/sso/return/", views.installation_return, name="sso_return"),
    path("sign-in/account/", views.choose_account, name="choose_account"),
    path("sign-in/sso/<slug:slug>/", views.tenant_start, name="tenant_sso_start"),
    path("sign-in/sso/<slug:slug>/return/", views.tenant_return, name="tenant_sso_return"),
    path("sign-in/sso/<slug:slug>/required/", views.required, name="sso_required"),
    path("settings/sso/", settings_views.provider_settings, name="sso_settings"),
    path("settings/sso/groups/", settings_views.group_roles, name="sso_groups"),
    path("settings/sso/rule/", settings_views.requirement, name="sso_rule"),
    path("settings/sso/remove/", settings_views.remove, name="sso_remove"),
]

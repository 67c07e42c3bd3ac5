"""The routes of the Tenants section."""

from django.urls import path

from memadmin.site.tenant_admin.views import onboarding, tenants

urlpatterns = [
    path("", tenants.listing, name="tenants"),
    path("recount/", tenants.recount, name="recount"),
    path("usage.csv", tenants.usage_csv, name="usage_csv"),
    path("new/", tenants.new, name="new_tenant"),
    path("<int:pk>/", tenants.detail, name="tenant"),
    path("<int:pk>/suspend/", tenants.suspend, name="suspend_tenant"),
    path("<int:pk>/delete/", tenants.delete, name="delete_tenant"),
    path("new-partner/", onboarding.app, name="new_partner"),
    path("<int:pk>/set-up/brand/", onboarding.brand, name="partner_brand"),
    path("<int:pk>/set-up/admin/", onboarding.admin, name="partner_admin"),
    path("<int:pk>/set-up/key/", onboarding.key, name="partner_key"),
]

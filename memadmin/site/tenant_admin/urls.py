"""The routes of the Tenants section."""

from django.urls import path

from memadmin.site.tenant_admin.views import onboarding, tenants

app_name = "tenant_admin"
urlpatterns = [
    path("tenants/", tenants.listing, name="tenants"),
    path("tenants/recount/", tenants.recount, name="recount"),
    path("tenants/usage.csv", tenants.usage_csv, name="usage_csv"),
    path("tenants/new/", tenants.new, name="new_tenant"),
    path("tenants/<int:pk>/", tenants.detail, name="tenant"),
    path("tenants/<int:pk>/suspend/", tenants.suspend, name="suspend_tenant"),
    path("tenants/<int:pk>/delete/", tenants.delete, name="delete_tenant"),
    path("tenants/new-partner/", onboarding.app, name="new_partner"),
    path("tenants/<int:pk>/set-up/brand/", onboarding.brand, name="partner_brand"),
    path("tenants/<int:pk>/set-up/admin/", onboarding.admin, name="partner_admin"),
    path("tenants/<int:pk>/set-up/key/", onboarding.key, name="partner_key"),
]

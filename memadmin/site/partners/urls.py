"""The routes of the Tenants section."""

from django.urls import path

from memadmin.site.partners import flow, views

urlpatterns = [
    path("", views.listing, name="tenants"),
    path("recount/", views.recount, name="recount"),
    path("usage.csv", views.usage_csv, name="usage_csv"),
    path("new/", views.new, name="new_tenant"),
    path("<int:pk>/", views.detail, name="tenant"),
    path("<int:pk>/suspend/", views.suspend, name="suspend_tenant"),
    path("<int:pk>/delete/", views.delete, name="delete_tenant"),
    path("new-partner/", flow.app, name="new_partner"),
    path("<int:pk>/set-up/brand/", flow.brand, name="partner_brand"),
    path("<int:pk>/set-up/admin/", flow.admin, name="partner_admin"),
    path("<int:pk>/set-up/key/", flow.key, name="partner_key"),
]

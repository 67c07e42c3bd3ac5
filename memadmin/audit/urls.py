"""The routes of the audit log and the access review."""

from django.urls import path

from memadmin.audit import views

app_name = "audit"
urlpatterns = [
    path("audit/", views.audit, name="audit"),
    path("audit/export/", views.export, name="audit_export"),
    path("audit/chains/", views.chains, name="audit_chains"),
    path("audit/readers/", views.readers, name="audit_readers"),
    path("privacy/access-review/", views.access_review, name="access_review"),
]

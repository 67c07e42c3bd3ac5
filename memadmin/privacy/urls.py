"""The routes of the Privacy section."""

from django.urls import include, path

from memadmin.privacy import views as privacy_views
from memadmin.privacy.erasure import views as erasure_views
from memadmin.privacy.evidence.views import evidence
from memadmin.privacy.holds import views
from memadmin.privacy.requests.views import detail, lists, plan

urlpatterns = [
    path("privacy/", privacy_views.privacy, name="privacy"),
    path("privacy/requests/", lists.listing, name="requests"),
    path("privacy/requests/new/", lists.new, name="new_request"),
    path("privacy/requests/lift/", lists.lift, name="lift_stop"),
    path("privacy/requests/approval/", lists.approval, name="approval_rule"),
    path("privacy/requests/<int:pk>/", detail.detail, name="request"),
    path("privacy/requests/<int:pk>/preview/", plan.plan, name="request_plan"),
    path("privacy/requests/<int:pk>/export/<slug:format>/", detail.download, name="access_export"),
    path("privacy/holds/", views.listing, name="holds"),
    path("privacy/holds/<int:pk>/release/", views.release, name="release_hold"),
    path("privacy/evidence/", evidence, name="evidence"),
    path("privacy/receipts/", erasure_views.listing, name="receipts"),
    path("privacy/receipts/<uuid:pk>/", erasure_views.receipt, name="receipt"),
    path("privacy/receipts/<uuid:pk>/json/", erasure_views.download, name="receipt_json"),
    path("privacy/retention/", include("memadmin.privacy.retention.urls")),
]

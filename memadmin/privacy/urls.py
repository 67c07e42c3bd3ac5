"""The routes of the Privacy section."""

from django.urls import include, path

from memadmin.privacy.evidence.views import evidence
from memadmin.privacy.views import case, holds, home, plan, receipts, requests

urlpatterns = [
    path("privacy/", home.privacy, name="privacy"),
    path("privacy/requests/", requests.listing, name="requests"),
    path("privacy/requests/new/", requests.new, name="new_request"),
    path("privacy/requests/lift/", requests.lift, name="lift_stop"),
    path("privacy/requests/approval/", requests.approval, name="approval_rule"),
    path("privacy/requests/<int:pk>/", case.detail, name="request"),
    path("privacy/requests/<int:pk>/preview/", plan.plan, name="request_plan"),
    path("privacy/requests/<int:pk>/export/<slug:format>/", case.download, name="access_export"),
    path("privacy/holds/", holds.listing, name="holds"),
    path("privacy/holds/<int:pk>/release/", holds.release, name="release_hold"),
    path("privacy/evidence/", evidence, name="evidence"),
    path("privacy/receipts/", receipts.listing, name="receipts"),
    path("privacy/receipts/<uuid:pk>/", receipts.receipt, name="receipt"),
    path("privacy/receipts/<uuid:pk>/json/", receipts.download, name="receipt_json"),
    path("privacy/retention/", include("memadmin.privacy.retention.urls")),
]

"""The routes of privacy requests."""

from django.urls import path

from memadmin.privacy.requests.views import detail, lists, pasted

app_name = "requests"
urlpatterns = [
    path("privacy/requests/", lists.listing, name="requests"),
    path("privacy/requests/new/", lists.new, name="new_request"),
    path("privacy/requests/paste/", pasted.paste, name="paste_requests"),
    path("privacy/requests/lift/", lists.lift, name="lift_stop"),
    path("privacy/requests/approval/", lists.approval, name="approval_rule"),
    path("privacy/requests/<int:pk>/", detail.detail, name="request"),
    path("privacy/requests/<int:pk>/preview/", detail.plan, name="request_plan"),
    path("privacy/requests/<int:pk>/export/<slug:format>/", detail.download, name="access_export"),
]

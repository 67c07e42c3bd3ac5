"""The routes of the Privacy section."""

from django.urls import path

from memadmin.privacy.views import home, receipts

urlpatterns = [
    path("privacy/", home.privacy, name="privacy"),
    path("privacy/receipts/", receipts.listing, name="receipts"),
    path("privacy/receipts/<uuid:pk>/", receipts.receipt, name="receipt"),
    path("privacy/receipts/<uuid:pk>/json/", receipts.download, name="receipt_json"),
]

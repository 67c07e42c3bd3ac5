"""The routes of erasures' receipts."""

from django.urls import path

from memadmin.privacy.erasure import views

app_name = "erasure"
urlpatterns = [
    path("privacy/receipts/", views.listing, name="receipts"),
    path("privacy/receipts/<uuid:pk>/", views.receipt, name="receipt"),
    path("privacy/receipts/<uuid:pk>/json/", views.download, name="receipt_json"),
]

"""The routes of the review queue and its rules."""

from django.urls import path

from memadmin.insights.review import views

app_name = "review"
urlpatterns = [
    path("review/", views.review, name="review"),
    path("review/bulk/", views.decide_many, name="decide_many"),
    path("review/<int:pk>/", views.decide, name="decide"),
    path("settings/review/", views.settings, name="review_rules"),
]

"""The routes of support's tools."""

from django.urls import URLPattern, URLResolver, path

from memadmin.insights.review import views as review

urlpatterns: list[URLPattern | URLResolver] = [
    path("review/", review.review, name="review"),
    path("review/<int:pk>/", review.decide, name="decide"),
    path("settings/review/", review.settings, name="review_rules"),
]

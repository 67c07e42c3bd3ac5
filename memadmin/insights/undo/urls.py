"""The routes of the pages that undo a bad run."""

from django.urls import path

from memadmin.insights.undo import views

app_name = "undo"
urlpatterns = [
    path("undo/", views.choose, name="undo_run"),
    path("undo/<int:pk>/", views.rollback, name="rollback"),
]

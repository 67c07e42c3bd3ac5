"""The routes of the pages that undo a bad run."""

from django.urls import path

from memadmin.insights.undo import views

app_name = "undo"
urlpatterns = [
    path("trash/undo/", views.choose, name="undo_run"),
    path("trash/undo/<int:pk>/", views.rollback, name="rollback"),
]

"""The routes of import, export and copy."""

from django.urls import path

from memadmin.memories.transfer import views

app_name = "transfer"
urlpatterns = [
    path("memories/export/", views.export, name="export"),
    path("copy/", views.new_copy, name="new_copy"),
    path("copy/<int:pk>/", views.copy, name="copy"),
    path("import/", views.new_import, name="import"),
    path("import/<int:pk>/", views.upload, name="upload"),
]

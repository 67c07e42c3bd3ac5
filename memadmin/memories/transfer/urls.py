"""The routes of import, export and copy."""

from django.urls import path

from memadmin.memories.transfer.views import copies, exports, imports

app_name = "transfer"
urlpatterns = [
    path("memories/export/", exports.export, name="export"),
    path("settings/copy/", copies.new_copy, name="new_copy"),
    path("settings/copy/<int:pk>/", copies.copy, name="copy"),
    path("settings/import/", imports.new, name="import"),
    path("settings/import/<int:pk>/", imports.upload, name="upload"),
]

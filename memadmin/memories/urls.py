"""The routes of the memory, trash and people pages."""

from django.urls import path

from memadmin.memories.masking import opening
from memadmin.memories.masking import views as masking
from memadmin.memories.views import acts, bulk, copy, exports, imports, lists, notices, people
from memadmin.tenants.policy_views import edit_policy

MASKING_TAB = {"policy": "masking", "title": "Masking", "minutes": opening.MINUTES}

urlpatterns = [
    path("memories/", lists.memories, name="memories"),
    path("memories/add/", acts.add, name="add_memory"),
    path("memories/notices/dismiss/", notices.dismiss, name="dismiss_notices"),
    path("memories/export/", exports.export, name="export"),
    path("memories/<str:handle>/", acts.detail, name="memory"),
    path("memories/<str:handle>/correct/", acts.correct, name="correct"),
    path("memories/<str:handle>/revert/", acts.revert, name="revert"),
    path("memories/<str:handle>/delete/", acts.delete, name="delete"),
    path("memories/<str:handle>/retract/", acts.delete, {"wrong": True}, name="retract"),
    path("memories/<str:handle>/lock/", acts.lock, {"locked": True}, name="lock"),
    path("memories/<str:handle>/unlock/", acts.lock, {"locked": False}, name="unlock"),
    path("memories/<str:handle>/restore/", acts.restore, name="restore"),
    path("memories/<str:handle>/purge/", acts.purge, name="purge"),
    path("memories/<str:handle>/open/", masking.open_memory, name="open_memory"),
    path("trash/", lists.trash, name="trash"),
    path("bulk/", bulk.draft, name="draft_batch"),
    path("bulk/<int:pk>/", bulk.batch, name="batch"),
    path("bulk/<int:pk>/undo/", bulk.undo, name="undo_batch"),
    path("settings/copy/", copy.new_copy, name="new_copy"),
    path("settings/copy/<int:pk>/", copy.copy, name="copy"),
    path("settings/import/", imports.new, name="import"),
    path("settings/import/<int:pk>/", imports.upload, name="upload"),
    path("settings/masking/", edit_policy, MASKING_TAB, name="masking"),
    path("people/", people.people, name="people"),
    path("people/keys/", people.keys, name="people_keys"),
    path("people/<slug:digest>/", people.person, name="person"),
    path("people/<slug:digest>/open/", masking.open_person, name="open_person"),
    path("people/<slug:digest>/mask/", masking.close_person, name="close_person"),
    path("people/<slug:digest>/details/", people.describe, name="describe_person"),
    path("people/<slug:digest>/ids/", people.link, name="link_alias"),
    path("people/<slug:digest>/ids/<slug:alias>/unlink/", people.unlink, name="unlink_alias"),
]

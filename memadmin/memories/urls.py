"""The routes of the memory, trash and people pages."""

from django.urls import path

from memadmin.memories.views import bulk, detail, lists, people

app_name = "memories"
urlpatterns = [
    path("memories/", lists.memories, name="memories"),
    path("memories/add/", detail.add, name="add_memory"),
    path("memories/notices/dismiss/", detail.dismiss_notices, name="dismiss_notices"),
    path("memories/<str:handle>/", detail.detail, name="memory"),
    path("memories/<str:handle>/correct/", detail.correct, name="correct"),
    path("memories/<str:handle>/revert/", detail.revert, name="revert"),
    path("memories/<str:handle>/delete/", detail.delete, name="delete"),
    path("memories/<str:handle>/retract/", detail.delete, {"wrong": True}, name="retract"),
    path("memories/<str:handle>/lock/", detail.lock, {"locked": True}, name="lock"),
    path("memories/<str:handle>/unlock/", detail.lock, {"locked": False}, name="unlock"),
    path("memories/<str:handle>/supersede/", detail.supersede, name="supersede"),
    path("memories/<str:handle>/reinstate/", detail.reinstate, name="reinstate"),
    path("memories/<str:handle>/restore/", detail.restore, name="restore"),
    path("memories/<str:handle>/purge/", detail.purge, name="purge"),
    path("trash/", lists.trash, name="trash"),
    path("bulk/", bulk.draft, name="draft_batch"),
    path("bulk/<int:pk>/", bulk.batch, name="batch"),
    path("bulk/<int:pk>/undo/", bulk.undo, name="undo_batch"),
    path("go", people.go, name="go"),
    path("people/", people.people, name="people"),
    path("people/keys/", people.keys, name="people_keys"),
    path("people/<slug:digest>/", people.person, name="person"),
    path("people/<slug:digest>/details/", people.describe, name="describe_person"),
    path("people/<slug:digest>/ids/", people.link, name="link_alias"),
    path("people/<slug:digest>/ids/<slug:alias>/unlink/", people.unlink, name="unlink_alias"),
]

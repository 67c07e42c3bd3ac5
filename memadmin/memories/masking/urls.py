"""Routes the Masking tab, and the forms that unmask a person or a memory."""

from django.urls import path

from memadmin.memories.masking import unmask, views
from memadmin.tenants.views import edit_policy

_POLICY_PAGE = {"policy": "masking", "title": "Masking", "minutes": unmask.MINUTES}

app_name = "masking"
urlpatterns = [
    path("memories/<str:handle>/open/", views.unmask_memory, name="open_memory"),
    path("settings/masking/", edit_policy, _POLICY_PAGE, name="masking"),
    path("people/<slug:digest>/open/", views.unmask_person, name="open_person"),
    path("people/<slug:digest>/mask/", views.mask_person, name="close_person"),
]

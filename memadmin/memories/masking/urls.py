"""The routes of the Masking tab, and of the forms that open what is masked."""

from django.urls import path

from memadmin.memories.masking import unmask, views
from memadmin.tenants.views import edit_policy

app_name = "masking"
urlpatterns = [
    path("memories/<str:handle>/open/", views.open_memory, name="open_memory"),
    path(
        "settings/masking/",
        edit_policy,
        {"policy": "masking", "title": "Masking", "minutes": unmask.MINUTES},
        name="masking",
    ),
    path("people/<slug:digest>/open/", views.open_person, name="open_person"),
    path("people/<slug:digest>/mask/", views.close_person, name="close_person"),
]

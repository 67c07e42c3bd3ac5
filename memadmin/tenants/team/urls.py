"""The routes of the Staff pages."""

from django.urls import path

from memadmin.tenants.team import views

app_name = "team"
urlpatterns = [
    path("settings/staff/", views.staff_list, name="staff"),
    path("settings/staff/<int:pk>/", views.member, name="member"),
    path("settings/staff/<int:pk>/removed/", views.removed_member, name="removed_member"),
    path("settings/staff/invitations/<int:pk>/", views.answer_invitation, name="answer_invitation"),
    path("settings/staff/two-step/", views.totp_rule, name="totp_rule"),
]

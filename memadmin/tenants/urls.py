"""Signing in, one's own account, and the Staff pages."""

from django.urls import path

from memadmin.tenants.brands import views as brands
from memadmin.tenants.signin import account, views
from memadmin.tenants.team import views as team

urlpatterns = [
    path("sign-in/", views.sign_in, name="account_login"),
    path("sign-in/code/", views.sign_in_code, name="sign_in_code"),
    path("sign-in/forgotten/", views.forgotten, name="forgot_password"),
    path("sign-in/sso/", views.sso_start, name="sso_start"),
    path("sign-in/sso/return/", views.sso_return, name="sso_return"),
    path("sign-in/<slug:token>/", views.sign_in_link, name="sign_in_link"),
    path("invitation/<slug:token>/", views.invitation, name="invitation"),
    path("sign-out/", views.sign_out, name="account_logout"),
    path("account/", account.security, name="security"),
    path("account/password/", account.change_password, name="account_change_password"),
    path("account/password/set/", account.set_password, name="account_set_password"),
    path("account/two-step/", account.totp_on, name="totp_on"),
    path("account/sessions/end/", account.end_other_sessions, name="end_sessions"),
    path("account/inactive/", views.account_closed, name="account_inactive"),
    path("brand/<slug:token>.png", brands.image, name="brand_image"),
    path("settings/brand/", brands.brand, name="brand"),
    path("settings/brand/<slug:digits>.css", brands.preview_style, name="brand_style"),
    path("settings/staff/", team.staff_list, name="staff"),
    path("settings/staff/<int:pk>/", team.member, name="member"),
    path("settings/staff/<int:pk>/removed/", team.removed, name="removed_member"),
    path("settings/staff/invitations/<int:pk>/", team.answer_invitation, name="answer_invitation"),
    path("settings/staff/two-step/", team.totp_rule, name="totp_rule"),
]

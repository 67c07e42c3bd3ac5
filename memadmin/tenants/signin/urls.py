"""The routes of signing in and out, and of one's own account."""

from django.urls import path

from memadmin.tenants.signin import views

app_name = "signin"
urlpatterns = [
    path("sign-in/", views.sign_in, name="account_login"),
    path("sign-in/code/", views.sign_in_code, name="sign_in_code"),
    path("sign-in/forgotten/", views.forgot_password, name="forgot_password"),
    path("sign-in/<slug:token>/", views.sign_in_link, name="sign_in_link"),
    path("invitation/<slug:token>/", views.invitation, name="invitation"),
    path("sign-out/", views.sign_out, name="account_logout"),
    path("account/", views.security, name="security"),
    path("account/password/", views.edit_password, {"has_password": True}, name="account_change_password"),
    path("account/password/set/", views.edit_password, {"has_password": False}, name="account_set_password"),
    path("account/two-step/", views.totp_on, name="totp_on"),
    path("account/sessions/end/", views.end_other_sessions, name="end_sessions"),
    path("account/inactive/", views.account_inactive, name="account_inactive"),
]

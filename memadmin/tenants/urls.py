"""Sign-in. Of allauth's routes, only these are served."""

from allauth.account import views as account
from django.urls import path

from memadmin.tenants import views
from memadmin.tenants.gate import public, signed_in

urlpatterns = [
    path("sign-in/", public(account.login), name="account_login"),
    path("sign-in/<slug:token>/", views.sign_in_link, name="sign_in_link"),
    path("sign-out/", signed_in(account.logout), name="account_logout"),
    path("account/password/", signed_in(account.password_change), name="account_change_password"),
    path("account/password/set/", signed_in(account.password_set), name="account_set_password"),
    path("account/inactive/", public(account.account_inactive), name="account_inactive"),
]

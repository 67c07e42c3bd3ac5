"""What staff do in a browser to get in, and admins to let them."""

import base64
import hashlib
import hmac
import re
import struct
import time
from urllib.parse import urlsplit

from django.test import Client
from django_tasks_db.models import DBTaskResult

from memadmin.tenants.permissions import get_access, list_accessible_tenants
from tests.pages import url

ANA, PASSWORD, OTHER_PASSWORD = "ana@example.com", "a long walk by the river", "a short ride up the hill"


def link_in(text):
    return urlsplit(re.search(r"http://\S+/[\w-]{43}/", text)[0]).path


def invite(admin, tenant, email=ANA, role="support"):
    return admin.post(url("staff"), {"email": email, "role": role, "tenant": tenant.path if tenant else "*"})


def choose_password(link, password=PASSWORD):
    (client := Client()).post(link, {"password1": password, "password2": password})
    return client


def join(admin, tenant, email=ANA, role="support", password=PASSWORD):
    client = choose_password(link_in(invite(admin, tenant, email, role).text), password)
    client.staff = client.get(url("security")).wsgi_request.user
    return client


def log_in(email=ANA, password=PASSWORD, **more):
    client = Client()
    client.answer = client.post(url("account_login"), {"login": email, "password": password, **more})
    return client


def reach(client):
    """The tenants that a session can open."""
    response = client.get(url("security"))
    return (
        [each.path for each in list_accessible_tenants(get_access(response.wsgi_request.user))]
        if response.status_code == 200
        else []
    )


def act(admin, staff, name, **data):
    return admin.post(url("member", staff.pk), {"act": name, **data})


def code_for(secret, ahead=0):
    """RFC 6238, written out apart from the library that the product uses."""
    mac = hmac.digest(base64.b32decode(secret), struct.pack(">Q", int(time.time()) // 30 + ahead), hashlib.sha1)
    return f"{(struct.unpack_from('>I', mac, mac[-1] & 15)[0] & 0x7FFFFFFF) % 10**6:06}"


def set_up_totp(client):
    """Returns the secret and the recovery codes. The next code that works is one step ahead."""
    secret = client.get(url("totp_on")).context["secret"]
    return secret, client.post(url("totp_on"), {"code": code_for(secret)}).context["codes"].split()


def work():
    for queued in DBTaskResult.objects.ready():
        queued.task.call(*queued.args_kwargs["args"])
        queued.delete()

"""Opens the portal as a partner's app and its user do."""

from urllib.parse import quote, urlsplit

from django.test import Client

from memadmin.privacy.access.models import AccessExport
from memadmin.privacy.requests import automation
from tests.api.caller import Caller
from tests.pages import filled


def get_link(caller, user_id="alice", **body):
    return urlsplit(caller.post(f"/agent/v1/people/{quote(user_id)}/link", body)["url"]).path


class Portal(Client):
    """A browser in a person's session. Paths are below the session's own."""

    def __init__(self, tenant, user_id="alice", *, caller=None, app_id=None, **options):
        super().__init__(enforce_csrf_checks=True, **options)
        link = get_link(caller or Caller(tenant), user_id, app_id=app_id)
        self.get(link)
        self.base = self.post(link).url

    def open(self, path="", **query):
        return self.get(self.base + path, query)

    def press(self, path, **data):
        return self.post(self.base + path, data, follow=True)

    def texts(self, **query):
        return sorted(memory.text for memory in self.open(**query).context["page"].memories)

    def correct(self, memory, text):
        path = f"memories/{memory.handle}/correct/"
        return self.press(path, **filled(self.open(path), "seen") | {"text": text})

    def forget(self, memory):
        return self.press(f"memories/{memory.handle}/forget/")

    def erase(self):
        return self.press("erase/", understood="on")

    def download(self, format="json"):
        self.press("export/")
        work()
        return self.open(f"export/{format}/").getvalue().decode()

    @property
    def is_over(self):
        return "This page has closed" in self.open().text


def work():
    automation.advance_due()
    for export in AccessExport.objects.filter(state="running"):
        export.run()

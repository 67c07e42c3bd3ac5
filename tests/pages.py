"""Reads the dashboard's answers as a browser would, without leaning on their layout."""

from functools import cache
from html.parser import HTMLParser

from django.db import transaction
from django.urls import get_resolver, reverse

from memadmin.core.access import COMMAND
from memadmin.core.web.links import replace_params
from memadmin.memories.stores import Stores
from memadmin.memories.write import edits
from memadmin.people.directory import get_subject_digest


@cache
def namespaced(route):
    """Find a route by its name alone, which is how the audit log and the metrics know it."""
    features = get_resolver().namespace_dict
    [namespace] = (name for name, (_, urls) in features.items() if name != "api" and route in urls.reverse_dict)
    return f"{namespace}:{route}"


def url(route, *args, **query):
    return replace_params(reverse(route if ":" in route else namespaced(route), args=args), **query)


def person_url(memory, route="person", **query):
    return url(route, get_subject_digest(memory), **query)


def htmx(target=""):
    return {"HX-Request": "true", "HX-Target": target}


def peek(client, address, *args):
    """A page, with its audit event rolled back, since a log that grows slows a test of many pages."""
    with transaction.atomic():
        response = client.get(address, *args)
        transaction.set_rollback(True)
    return response


def listed(response):
    return [row.memory.text for row in response.context["results"].rows]


def find(client, **query):
    return listed(client.get(url("memories", **query)))


def pages(client, address):
    """Each page of a list, by its Next link."""
    while address:
        response = client.get(address)
        yield response
        address = response.context["pager"].next


def toast(response):
    """The one message on a page. Its `extra_tags` is where Undo leads."""
    [message] = response.context["messages"]
    return message


def stored(memory):
    """The memory as it is now, or None."""
    return next(iter(Stores(COMMAND).get_many([memory.handle])), None)


def add_many(tenant, count, **fields):
    rows = [{"memory": f"Likes tea number {n}", "user_id": f"user{n:03}"} | fields for n in range(count)]
    return [outcome.memory for outcome in edits.add_memories(COMMAND, tenant, rows)]


def filled(response, field):
    """What a browser would send from the page's form that has this field."""
    return next(form for form in Page(response).forms if field in form)


class Page(HTMLParser):
    def __init__(self, response):
        super().__init__()
        self.elements, self.forms, self._open = [], [], None
        self.feed(response.text)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, attrs := dict(attrs)))
        if tag == "form":
            self.forms.append({})
        elif tag in ("textarea", "select"):
            self._open = tag, attrs["name"]
        elif tag == "input" and "name" in attrs:
            self.forms[-1][attrs["name"]] = attrs.get("value") or ""
        elif tag == "option" and self._open and ("selected" in attrs or self._open[1] not in self.forms[-1]):
            self.forms[-1][self._open[1]] = attrs["value"]

    def handle_data(self, data):
        if self._open and self._open[0] == "textarea":
            self.forms[-1][self._open[1]] = data.removeprefix("\n").replace("\n", "\r\n")

    def handle_endtag(self, tag):
        if self._open and self._open[0] == tag:
            self._open = None

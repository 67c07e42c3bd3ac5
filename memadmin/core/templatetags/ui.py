"""The design system's template tags. They are built in, so no template loads them."""

import json
import re
from datetime import datetime
from functools import cache
from typing import Any

from django import template
from django.template.loader import render_to_string
from django.templatetags.tz import utc
from django.utils import timezone
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString
from django.utils.timesince import timesince, timeuntil
from lucide.templatetags.lucide import lucide

from memadmin.core.web import links

register = template.Library()


@register.simple_tag
@cache
def icon(name: str, size: int = 16) -> str:
    return lucide(name, size=size, aria_hidden="true", **{"class": "icon"})


@register.simple_tag(takes_context=True)
def href(context: template.RequestContext, route: str, *args: Any, **query: Any) -> str:
    return links.build_url(context.request, route, *args, **query)


@register.simple_tag(takes_context=True)
def here(context: template.RequestContext, **changes: Any) -> str:
    return links.get_current_url(context.request, **changes)


@register.simple_block_tag
def empty_state(content: str, symbol: str, title: str) -> str:
    """Render an empty state, whose content says why it is empty and offers the next step."""
    return render_to_string("ui/empty.html", {"content": content, "symbol": symbol, "title": title})


@register.simple_block_tag
def notice(content: str, tone: str = "info") -> str:
    return render_to_string("ui/notice.html", {"content": content, "tone": tone})


@register.simple_block_tag
def snippet(content: str, title: str) -> str:
    """Render code with a button that copies it."""
    return render_to_string("ui/snippet.html", {"content": SafeString(content.strip()), "title": title})


@register.filter
def with_back(url: str, back: str) -> str:
    return links.replace_params(url, back=back)


@register.filter
def closed(url: str) -> str:
    """Return a list's URL with no item open beside the list."""
    return links.replace_params(url, open=None)


@register.filter
def ago(moment: datetime) -> SafeString:
    """Render a relative time, with the exact one in the viewer's zone on hover."""
    now = timezone.now()
    if abs((now - moment).total_seconds()) < 60:
        words = "just now"
    else:
        words = f"{timesince(moment, now, depth=1)} ago" if moment < now else f"in {timeuntil(moment, now, depth=1)}"
    return format_html('<time datetime="{}" title="{}">{}</time>', moment.isoformat(), exact(moment), words)


@register.filter
def local(moment: datetime) -> datetime:
    # "Never" is often written as the last day of 9999, which has no room to move into another zone.
    return timezone.localtime(moment) if moment.year < 9999 else utc(moment)


@register.filter
def exact(moment: datetime) -> str:
    moment = local(moment)
    return f"{moment.day} {moment:%b} {moment.year:04}, {moment:%H:%M:%S %Z}"


@register.filter
def counted(number: int, nouns: str) -> str:
    """Return a number with its noun: `3|counted:"memory,memories"` gives "3 memories"."""
    singular, plural = nouns.split(",")
    return f"{number:,} {singular if number == 1 else plural}"


@register.filter
def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2)


@register.filter
def ticked(message: str) -> SafeString:
    """Render an error's message, with its `names` as code."""
    return SafeString(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(message)))


@register.filter
def initials(name: str) -> str:
    return "".join(word[0] for word in name.split()[:2]).upper()

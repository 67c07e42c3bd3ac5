"""Lets a form show what has been fixed from above."""

from django import template

from memadmin.tenants import protections

register = template.Library()

register.simple_tag(protections.most_days)
register.simple_tag(protections.is_fixed_on)

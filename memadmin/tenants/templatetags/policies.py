"""Lets a form show what has been fixed from above."""

from django import template

from memadmin.tenants import policies

register = template.Library()

register.simple_tag(policies.get_max_days, name="most_days")
register.simple_tag(policies.is_fixed_on)

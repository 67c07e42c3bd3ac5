"""What the review queue shows on other pages."""

from django import template

from memadmin.insights.review import queue

register = template.Library()
register.simple_tag(queue.count_about, name="open_reviews")

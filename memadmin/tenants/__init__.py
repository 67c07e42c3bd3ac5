"""Orgs, projects and apps, and the staff who work in them."""

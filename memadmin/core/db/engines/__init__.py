"""Django's database engines, with the few changes that memadmin needs."""

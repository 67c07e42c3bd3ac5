"""The access export: all of a person's personal data, in a download that expires."""
